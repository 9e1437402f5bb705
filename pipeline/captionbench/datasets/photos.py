"""Image files, and images in memory, as 8-bit RGB, the right way up."""

import hashlib
import io
import math
import re
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from captionbench.core.errors import UserError
from captionbench.core.storage import file_digest
from captionbench.datasets.limits import IMAGE_BYTES, IMAGE_PIXELS, KEPT_PIXELS
from captionbench.datasets.rasters import Raster, read_raster, reduction

Photo = Path | bytes | Image.Image | np.ndarray
_CHANNELS = (1, 3, 4)
CONVERSION_HINTS = {
    "DICOM": "Convert DICOM to PNG, with the window that shows what the captions describe "
    "(with DCMTK: dcmj2pnm +Wm +on IN.dcm OUT.png).",
    "HEIC": "Convert HEIC to JPEG (with ImageMagick: magick mogrify -format jpg *.heic).",
}
_TOO_LARGE = (
    f"it has more than {IMAGE_PIXELS // 10**6} million pixels or {IMAGE_BYTES / 1e9:g} GB of "
    "values, the limit. Scale it down."
)
_BLANK_RANGE = 4  # of 255
# Photos are decoded on many threads, and a huge one on each would fill the memory.
_ONE_HUGE_PHOTO = threading.Lock()


class UnreadablePhoto(UserError):
    def __init__(self, path: Photo, cause: str) -> None:
        name = path if isinstance(path, Path) else f"The {type(path).__name__} that was given"
        super().__init__(f"{name} cannot be read as an image: {cause}")
        self.cause = cause


def open_photo(path: Photo, least_side: int | None = None) -> Image.Image:
    """Decode a photo. With `least_side`, a large JPEG is decoded at reduced size, which is fast."""
    return _open(path, least_side)[0]


def examine_photo(path: Path | bytes, least_side: int = 8) -> tuple[str, bool, Image.Image]:
    """Its digest, whether it is blank (one shade of grey all over), and it at `least_side`."""
    photo, is_scaled = _open(path, least_side)
    shades = np.array(photo.getextrema())
    is_blank = bool(np.ptp(shades) <= _BLANK_RANGE)
    if is_scaled:  # By what the encoder sees, so that features follow the rule that scales it.
        path = repr(photo.size).encode() + photo.tobytes()
    digest = file_digest(path) if isinstance(path, Path) else hashlib.sha256(path).hexdigest()
    return digest, is_blank, photo


def _open(path: Photo, least_side: int | None) -> tuple[Image.Image, bool]:
    """The photo, and whether it came from deep or many-band values."""
    if isinstance(path, np.ndarray):
        return _upright_rgb(_from_array(path))
    try:
        if isinstance(path, Image.Image):
            return _upright_rgb(path)
        with ExitStack() as stack:

            def on_size(pixels: int, bytes_per_pixel: int) -> None:
                if pixels > IMAGE_PIXELS or pixels * bytes_per_pixel > IMAGE_BYTES:
                    raise Image.DecompressionBombError
                if pixels > KEPT_PIXELS:
                    stack.enter_context(_ONE_HUGE_PHOTO)

            stream = io.BytesIO(path) if isinstance(path, bytes) else Path(path).open("rb")  # noqa: SIM115
            stack.enter_context(stream)
            if raster := read_raster(stream, on_size):
                return _turned(raster.as_photo(), raster.orientation), True
            photo = stack.enter_context(Image.open(stream))
            if least_side and photo.width * photo.height <= IMAGE_PIXELS:
                photo.draft(None, (least_side, least_side))
            on_size(photo.width * photo.height, 4)
            return _upright_rgb(photo)
    except Image.DecompressionBombError as error:
        raise UnreadablePhoto(path, _TOO_LARGE) from error
    except Image.UnidentifiedImageError as error:
        raise UnreadablePhoto(path, _what_it_is(path)) from error
    except Exception as error:  # Decoders raise all kinds on damaged files.
        raise UnreadablePhoto(path, f"{error or type(error).__name__}. Replace it.") from error


def _from_array(array: np.ndarray) -> Image.Image:
    values = array
    if values.ndim == 3 and values.shape[2] not in _CHANNELS and len(values) in _CHANNELS:
        values = np.moveaxis(values, 0, 2)  # as torch has them
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if not values.size or (values.ndim != 2 and values.shape[2:] not in ((3,), (4,))):
        raise UnreadablePhoto(
            array, f"its shape is {array.shape}. Give (height, width), with 1, 3 or 4 channels."
        )
    if values.dtype.kind in "fb" and values.min() >= 0 and values.max() <= 1:
        values = (255.0 * values).round().astype(np.uint8)
    if values.dtype != np.uint8:
        raise UnreadablePhoto(
            array, f"the range of its {array.dtype} is unclear. Give uint8, or floats from 0 to 1."
        )
    return Image.fromarray(values)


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


def _upright_rgb(photo: Image.Image) -> tuple[Image.Image, bool]:
    photo.load()  # which turns a TIFF, and drops its orientation
    orientation = photo.getexif().get(ExifTags.Base.Orientation, 1)
    # Pillow's own conversion clips at 255, which turns a deep image almost white.
    if is_deep := photo.mode == "F" or photo.mode.startswith("I"):
        rgb = Raster(np.atleast_3d(np.asarray(photo))).as_photo()
    elif (step := reduction(photo.width * photo.height)) == 1:
        rgb = _on_white(photo)
    else:  # A strip at a time, since each conversion makes a copy.
        rgb = Image.new("RGB", (math.ceil(photo.width / step), math.ceil(photo.height / step)))
        for top in range(0, photo.height, 64 * step):
            strip = photo.crop((0, top, photo.width, min(photo.height, top + 64 * step)))
            rgb.paste(_on_white(strip).reduce(step), (0, top // step))
    return _turned(rgb, orientation), is_deep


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
