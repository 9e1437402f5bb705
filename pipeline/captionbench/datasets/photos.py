"""Image files as 8-bit RGB, the right way up."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from captionbench.core.errors import UserError
from captionbench.datasets.limits import IMAGE_PIXELS

CONVERSION_HINTS = {
    "DICOM": "Convert DICOM to PNG, with the window that shows what the captions describe "
    "(with DCMTK: dcmj2pnm +Wm +on IN.dcm OUT.png).",
    "HEIC": "Convert HEIC to JPEG (with ImageMagick: magick mogrify -format jpg *.heic).",
}
_TOO_LARGE = f"it has more than {IMAGE_PIXELS // 10**6} million pixels, the limit. Scale it down."


class UnreadablePhoto(UserError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} cannot be read as an image: {cause}")
        self.cause = cause


def open_photo(path: Path, least_side: int | None = None) -> Image.Image:
    """Decode a photo. With `least_side`, a large JPEG is decoded at reduced size, which is fast."""
    try:
        with Image.open(path) as photo:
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


def _what_it_is(path: Path) -> str:
    with path.open("rb") as stream:
        head = stream.read(132)
    if head[128:] == b"DICM" or path.suffix.lower() in (".dcm", ".dicom"):
        return f"it is DICOM. {CONVERSION_HINTS['DICOM']}"
    if re.match(rb"(?s)....ftyp(hei|hev|mif1)", head) or path.suffix.lower() in (".heic", ".heif"):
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
