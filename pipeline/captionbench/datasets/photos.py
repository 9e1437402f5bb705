"""Image files, and images in memory, as 8-bit RGB, the right way up."""

import hashlib
import io
import math
import re
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from captionbench.core.disk import size_text
from captionbench.core.errors import UserError
from captionbench.datasets.limits import IMAGE_BYTES, IMAGE_PIXELS, KEPT_PIXELS
from captionbench.datasets.prepared import KnownPhoto
from captionbench.datasets.rasters import Raster, kind_of, read_raster, reduction
from captionbench.datasets.scales import Scale, shared_scales

Photo = Path | bytes | Image.Image | np.ndarray
_CHANNELS = (1, 3, 4)
CONVERSION_HINTS = {
    "DICOM": "Convert DICOM to PNG, with the window that shows what the captions describe "
    "(with DCMTK: dcmj2pnm +Wm +on IN.dcm OUT.png).",
    "HEIC": "Convert HEIC to JPEG (with ImageMagick: magick mogrify -format jpg *.heic).",
}
_TOO_LARGE = (
    f"it has more than {IMAGE_PIXELS // 10**6} million pixels or {size_text(IMAGE_BYTES)} of "
    "values, the limit. Scale it down."
)
_BLANK_RANGE = 4  # of 255
_BYTES_READ_AT_ONCE = 64 << 20
# Photos are decoded on many threads, and a huge one on each would fill the memory.
_ONE_HUGE_PHOTO = threading.Lock()


class UnreadablePhoto(UserError):
    def __init__(self, path: Photo, cause: str) -> None:
        name = path if isinstance(path, Path) else f"The {type(path).__name__} that was given"
        super().__init__(f"{name} cannot be read as an image: {cause}")
        self.cause = cause


class ChangedPhoto(UnreadablePhoto):
    def __init__(self, path: Path) -> None:
        self.cause = "it has changed. Run again once nothing is writing to the photos."
        UserError.__init__(self, f"{path} is not the photo that this run began with: {self.cause}")


class Decoded(NamedTuple):
    """`scale` is that of its deep values. `is_raster` says that it had those, or many bands."""

    photo: Image.Image
    is_raster: bool = False
    scale: Scale | None = None
    sha256: str = ""

    @property
    def is_blank(self) -> bool:
        """One shade of grey all over."""
        return bool(np.ptp(np.array(self.photo.getextrema())) <= _BLANK_RANGE)


def open_photo(path: Photo, least_side: int | None = None) -> Image.Image:
    """Decode a photo. With `least_side`, a large JPEG is decoded at reduced size, which is fast."""
    if not isinstance(path, KnownPhoto) or not path.sha256:
        return _decode(path, least_side, (), with_digest=False).photo
    found = _decode(path, least_side, path.scales, with_digest=True)
    if found.sha256 != path.sha256:
        raise ChangedPhoto(path)
    return found.photo


def check_unchanged(path: Path) -> None:
    if isinstance(path, KnownPhoto):
        open_photo(path, least_side=8)


def examine_photo(path: Path | bytes, least_side: int = 8, scales: Sequence[Scale] = ()) -> Decoded:
    """With its digest."""
    return _decode(path, least_side, scales, with_digest=True)


def known_together(paths: Sequence[Path]) -> list[KnownPhoto]:
    """Those that belong to no data set are examined here, and put on one scale."""
    known: dict[Path, KnownPhoto] = {p: p for p in paths if isinstance(p, KnownPhoto) and p.sha256}
    new = list(set(paths) - known.keys())
    own = dict(zip(new, ((one.scale, one.sha256) for one in map(examine_photo, new)), strict=True))
    scales = shared_scales(scale for scale, _ in own.values() if scale)
    for path, (scale, digest) in own.items():
        if scale and scale not in scales:
            digest = examine_photo(path, scales=scales).sha256
        known[path] = KnownPhoto.at(path, digest, scales)
    return [known[path] for path in paths]


def on_scale(photo: Photo, scales: Sequence[Scale]) -> Photo:
    """A deep photo in 8 bits, by a data set's `scales`. Any other stays as it is."""
    if scales and (found := _decode(photo, 8, scales, with_digest=False)).is_raster:
        return found.photo
    return photo


def _decode(
    path: Photo, least_side: int | None, scales: Sequence[Scale], with_digest: bool
) -> Decoded:
    if isinstance(path, np.ndarray):
        return _from_array(path, scales)
    try:
        if isinstance(path, Image.Image):
            return _upright_rgb(path, scales)
        with ExitStack() as stack:

            def on_size(pixels: int, bytes_per_pixel: int) -> None:
                if pixels > IMAGE_PIXELS or pixels * bytes_per_pixel > IMAGE_BYTES:
                    raise Image.DecompressionBombError
                if pixels > KEPT_PIXELS:
                    stack.enter_context(_ONE_HUGE_PHOTO)

            stream = stack.enter_context(_opened(path))
            if raster := read_raster(stream, on_size):
                found = _from_raster(raster, scales)
            else:
                photo = stack.enter_context(Image.open(stream))
                if least_side and photo.width * photo.height <= IMAGE_PIXELS:
                    photo.draft(None, (least_side, least_side))
                on_size(photo.width * photo.height, 4)
                found = _upright_rgb(photo, scales)
            return found._replace(sha256=_digest(found, stream)) if with_digest else found
    except Image.DecompressionBombError as error:
        raise UnreadablePhoto(path, _TOO_LARGE) from error
    except Image.UnidentifiedImageError as error:
        raise UnreadablePhoto(path, _what_it_is(path)) from error
    except Exception as error:  # Decoders raise all kinds on damaged files.
        raise UnreadablePhoto(path, f"{error or type(error).__name__}. Replace it.") from error


def _opened(path: Path | bytes) -> IO[bytes]:
    """Read once, so that the digest is of the very bytes that are decoded. A huge file is not."""
    if isinstance(path, bytes):
        return io.BytesIO(path)
    file = Path(path)
    is_huge = file.stat().st_size > _BYTES_READ_AT_ONCE
    return file.open("rb") if is_huge else io.BytesIO(file.read_bytes())


def _digest(found: Decoded, stream: IO[bytes]) -> str:
    if found.is_raster:  # By what the encoder sees, so that keys follow its scale and its bands.
        return hashlib.sha256(repr(found.photo.size).encode() + found.photo.tobytes()).hexdigest()
    stream.seek(0)
    return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def _from_raster(raster: Raster, scales: Sequence[Scale]) -> Decoded:
    photo, scale = raster.as_photo(scales)
    return Decoded(_turned(photo, raster.orientation), True, scale)


def bands_of(array: np.ndarray) -> np.ndarray:
    """As height × width × channels."""
    values = array
    if values.ndim == 3 and values.shape[2] not in _CHANNELS and len(values) in _CHANNELS:
        values = np.moveaxis(values, 0, 2)  # as torch has them
    if not values.size or (values.ndim != 2 and values.shape[2:] not in ((1,), (3,), (4,))):
        raise UnreadablePhoto(
            array, f"its shape is {array.shape}. Give (height, width), with 1, 3 or 4 channels."
        )
    return np.atleast_3d(values)


def _from_array(array: np.ndarray, scales: Sequence[Scale]) -> Decoded:
    values = bands_of(array)
    if values.dtype.kind not in "iuf" or kind_of(values) not in (scale.kind for scale in scales):
        if values.dtype.kind in "fb" and values.min() >= 0 and values.max() <= 1:
            values = (255.0 * values).round().astype(np.uint8)
        if values.dtype != np.uint8:
            raise UnreadablePhoto(
                array,
                f"the range of its {array.dtype} is unclear. Give uint8, or floats from 0 to 1.",
            )
    if values.dtype == np.uint8 and values.shape[2] == 3:
        return _upright_rgb(Image.fromarray(values), ())
    return _from_raster(Raster.with_last_as_alpha(values), scales)


def is_raster(photo: Image.Image) -> bool:
    """Pillow's conversion would clip deep values at 255, and blend infrared as if it were alpha."""
    may_be_infrared = photo.mode == "RGBA" and photo.format in ("TIFF", "JPEG2000")
    return may_be_infrared or photo.mode == "F" or photo.mode.startswith("I")


def _what_it_is(path: Photo) -> str:
    if isinstance(path, bytes):
        head, suffix = path[:132], ""
    else:
        with Path(str(path)).open("rb") as stream:
            head, suffix = stream.read(132), Path(str(path)).suffix.lower()
    if head[128:] == b"DICM" or suffix in (".dcm", ".dicom"):
        return f"it is DICOM. {CONVERSION_HINTS['DICOM']}"
    if re.match(rb"(?s)....ftyp(hei|hev|mif1)", head) or suffix in (".heic", ".heif"):
        return f"it is HEIC. {CONVERSION_HINTS['HEIC']}"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Run `git lfs pull`."
    return f"it is {'in no known format' if head else 'empty'}. Replace it."


def _upright_rgb(photo: Image.Image, scales: Sequence[Scale]) -> Decoded:
    photo.load()  # which turns a TIFF, and drops its orientation
    orientation = photo.getexif().get(ExifTags.Base.Orientation, 1)
    if is_raster(photo):
        raster = Raster.with_last_as_alpha(np.asarray(photo))
        return _from_raster(replace(raster, orientation=orientation), scales)
    if (step := reduction(photo.width * photo.height)) == 1:
        rgb = _on_white(photo)
    else:  # A strip at a time, since each conversion makes a copy.
        rgb = Image.new("RGB", (math.ceil(photo.width / step), math.ceil(photo.height / step)))
        for top in range(0, photo.height, 64 * step):
            strip = photo.crop((0, top, photo.width, min(photo.height, top + 64 * step)))
            rgb.paste(_on_white(strip).reduce(step), (0, top // step))
    return Decoded(_turned(rgb, orientation))


def _turned(photo: Image.Image, orientation: int) -> Image.Image:
    photo.info.clear()
    photo.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(photo, in_place=True)
    photo.getexif().clear()
    return photo


def _on_white(photo: Image.Image) -> Image.Image:
    if photo.has_transparency_data:
        white = Image.new("RGBA", photo.size, "white")
        photo = Image.alpha_composite(white, photo.convert("RGBA"))
    return photo.convert("RGB")
