"""Image files, and images in memory, as 8-bit RGB, the right way up."""

import io
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from captionbench.core.errors import UserError
from captionbench.datasets.limits import IMAGE_PIXELS

Photo = Path | bytes | Image.Image | np.ndarray
_CHANNELS = (1, 3, 4)
CONVERSION_HINTS = {
    "DICOM": "Convert DICOM to PNG, with the window that shows what the captions describe "
    "(with DCMTK: dcmj2pnm +Wm +on IN.dcm OUT.png).",
    "HEIC": "Convert HEIC to JPEG (with ImageMagick: magick mogrify -format jpg *.heic).",
}
_TOO_LARGE = f"it has more than {IMAGE_PIXELS // 10**6} million pixels, the limit. Scale it down."


class UnreadablePhoto(UserError):
    def __init__(self, path: Photo, cause: str) -> None:
        name = path if isinstance(path, Path) else f"The {type(path).__name__} that was given"
        super().__init__(f"{name} cannot be read as an image: {cause}")
        self.cause = cause


def open_photo(path: Photo, least_side: int | None = None) -> Image.Image:
    """Decode a photo. With `least_side`, a large JPEG is decoded at reduced size, which is fast."""
    if isinstance(path, np.ndarray):
        return _to_rgb(_from_array(path))
    try:
        if isinstance(path, Image.Image):
            return _to_rgb(ImageOps.exif_transpose(path))
        with Image.open(io.BytesIO(path) if isinstance(path, bytes) else path) as photo:
            if photo.width * photo.height > IMAGE_PIXELS:
                raise Image.DecompressionBombError
            if least_side:
                photo.draft(None, (least_side, least_side))
            return _to_rgb(ImageOps.exif_transpose(photo))
    except Image.DecompressionBombError as error:
        raise UnreadablePhoto(path, _TOO_LARGE) from error
    except Image.UnidentifiedImageError as error:
        raise UnreadablePhoto(path, _what_it_is(path)) from error
    except Exception as error:  # Pillow's decoders raise all kinds on damaged files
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


def _to_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode == "F" or photo.mode.startswith("I"):
        photo = _scale_to_8_bits(photo)
    if photo.has_transparency_data:
        white = Image.new("RGBA", photo.size, "white")
        photo = Image.alpha_composite(white, photo.convert("RGBA"))
    return photo.convert("RGB")


def _scale_to_8_bits(photo: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a deep image almost white."""
    values = np.nan_to_num(np.asarray(photo, dtype=np.float32), posinf=0, neginf=0)
    values -= min(0.0, values.min())  # CT scans go below zero
    brightest = float(values.max())
    # 12-bit data comes in a 16-bit container, so the values are the only sign of the depth.
    full_scales = [1] * (photo.mode == "F") + [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    full_scale = next((scale for scale in full_scales if brightest <= scale), brightest)
    return Image.fromarray((values * (255 / full_scale)).round().astype(np.uint8))
