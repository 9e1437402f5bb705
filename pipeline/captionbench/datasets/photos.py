"""Image files as 8-bit RGB, the right way up."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from captionbench.errors import UserError


def open_photo(path: Path, least_side: int | None = None) -> Image.Image:
    """Decode a photo. With `least_side`, a large JPEG is decoded at reduced size, which is fast."""
    try:
        with Image.open(path) as photo:
            if least_side:
                photo.draft(None, (least_side, least_side))
            return _to_rgb(ImageOps.exif_transpose(photo))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read as an image ({error}). Replace it.") from error


def _to_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode == "F" or photo.mode.startswith("I"):
        photo = _scale_to_8_bits(photo)
    if photo.has_transparency_data:
        white = Image.new("RGBA", photo.size, "white")
        photo = Image.alpha_composite(white, photo.convert("RGBA"))
    return photo.convert("RGB")


def _scale_to_8_bits(photo: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a deep image almost white."""
    values = np.nan_to_num(np.asarray(photo, dtype=np.float32)).clip(min=0)
    brightest = float(values.max())
    # 12-bit data comes in a 16-bit container, so the values are the only sign of the depth.
    full_scales = [1] * (photo.mode == "F") + [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    full_scale = next((scale for scale in full_scales if brightest <= scale), brightest)
    return Image.fromarray((values * (255 / full_scale)).round().astype(np.uint8))
