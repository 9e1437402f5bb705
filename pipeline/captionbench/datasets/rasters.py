"""Images with more bits or bands than a screen has, and the one rule that makes them 8-bit RGB."""

import math
import re
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
from PIL import Image

from captionbench.datasets.limits import KEPT_PIXELS
from captionbench.datasets.scales import Scale

# So that a dead pixel or a glint does not darken all the others.
_STRAY_SHARE = 0.001
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_ORIENTATION, _NO_DATA = 274, 42113
_USUAL_NO_DATA = (-9999, -32767, -32768, -99999)  # which many tools write without the tag
OnSize = Callable[[int, int], None]  # is given the pixels, and the bytes of each


def kind_of(values: np.ndarray) -> str:
    return "float" if values.dtype.kind == "f" else "integer"


@dataclass(frozen=True)
class Raster:
    """`bands` is height × width × bands, and `alpha` the index of one that may be transparency."""

    bands: np.ndarray
    alpha: int | None = None
    white_is_zero: bool = False
    no_data: float | None = None
    orientation: int = 1

    @classmethod
    def with_last_as_alpha(cls, values: np.ndarray) -> "Raster":
        bands = np.atleast_3d(values)
        return cls(bands, bands.shape[2] - 1 if bands.shape[2] in (2, 4) else None)

    def as_photo(self, scales: Sequence[Scale] = ()) -> tuple[Image.Image, Scale | None]:
        """And the scale of its deep values: the one for their kind in `scales`, or else its own."""
        height, width = self.bands.shape[:2]
        step = reduction(width * height)
        sample = self.bands[:: 2 * step - 1, :: 2 * step - 1]
        mask = self.alpha if self.alpha is not None and _is_mask(sample[..., self.alpha]) else None
        is_soft = mask is not None and sample.dtype == np.uint8 and sample[..., mask].max() == 255
        colours = [band for band in range(self.bands.shape[2]) if band != mask]
        colours = colours[:3] if len(colours) >= 3 else colours[:1]
        scale = None
        if self.bands.dtype != np.uint8:
            given = {one.kind: one for one in scales}.get(kind_of(sample))
            scale = given or self._own_scale(sample[..., colours])
        black, white = (scale.black, scale.white) if scale else (0, 255)

        def strip(top: int) -> Image.Image:
            rows = self.bands[top : top + 64 * step]
            values = rows[..., colours]
            shades = (values.astype(np.float32) - black) * (255 / (white - black))
            shades = np.where(self.white_is_zero, 255 - shades, shades).clip(0, 255)
            shades[~self._measured(values)] = 0
            if mask is not None:
                alpha = rows[..., mask, None]
                shades = 255 - (255 - shades) * (alpha / 255 if is_soft else alpha != 0)
            pixels = shades.round().astype(np.uint8)
            return Image.fromarray(pixels if len(colours) == 3 else pixels[..., 0]).reduce(step)

        photo = Image.new("RGB", (math.ceil(width / step), math.ceil(height / step)))
        with np.errstate(over="ignore", invalid="ignore"):
            for top in range(0, height, 64 * step):
                photo.paste(strip(top), (0, top // step))
        return photo, scale

    def _own_scale(self, values: np.ndarray) -> Scale | None:
        """12-bit data comes in a 16-bit container, so the values are the only sign of the depth."""
        values = values[self._measured(values)]
        if not values.size:
            return None
        stray = int(_STRAY_SHARE * values.size)
        values.partition([stray, values.size - 1 - stray])
        black = min(0.0, float(values[stray]))  # CT scans go below zero
        span = float(values[-1 - stray]) - black
        if values.dtype.kind != "f":
            return Scale(kind_of(values), black, black + 2 ** max(8, int(span).bit_length()) - 1)
        bits = 0 if span == 1 else math.frexp(span)[1]
        return Scale(kind_of(values), black, black + 2.0**bits - (bits >= 8))

    def _measured(self, values: np.ndarray) -> np.ndarray:
        measured = np.isfinite(values)
        if self.no_data is not None and values.dtype != np.uint8:  # where it is also a shade
            return measured & (values != self.no_data)
        if values.dtype.kind in "if":
            measured &= ~np.isin(values, _USUAL_NO_DATA) & (values > np.float32(-1e30))
        return measured


def _is_mask(band: np.ndarray) -> bool:
    """Tools label infrared as alpha too. A true mask is clear in places, and else mostly solid."""
    return not band.all() and bool(2 * np.sum(band == band.max()) >= np.count_nonzero(band))


def reduction(pixels: int) -> int:
    """By how many times each side of so large an image is shortened."""
    return max(1, math.ceil(math.sqrt(pixels / KEPT_PIXELS)))


def read_raster(stream: IO[bytes], on_size: OnSize) -> Raster | None:
    """None for a file that Pillow reads faithfully. `on_size` is called before any decoding."""
    head = stream.read(4096)
    stream.seek(0)
    if head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return _read_tiff(stream, on_size)
    if head.startswith((b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")):
        return _read_jpeg_2000(stream.read(), on_size)
    # Pillow keeps all 16 bits of plain grey, but only the top 8 of colour.
    if head.startswith(b"\x89PNG") and head[24:25] == b"\x10" and head[25:26] != b"\0":
        import imagecodecs

        on_size(math.prod(struct.unpack(">II", head[16:24])), 8)
        raster = Raster.with_last_as_alpha(imagecodecs.png_decode(stream.read()))
        exif = Image.Exif()
        exif.load(Image.open(stream).info.get("exif", b""))
        return replace(raster, orientation=exif.get(_ORIENTATION, 1))
    return None


def _read_tiff(stream: IO[bytes], on_size: OnSize) -> Raster | None:
    import tifffile

    with tifffile.TiffFile(stream, name="photo.tif") as file:
        series = file.series[0]
        page, axes = series.keyframe, series.axes
        if series.kind == "shaped" and re.fullmatch("[QYX]{3}", axes):
            # Saved from an array, with no word on which of its axes has the bands.
            axes = "YXC" if series.shape[2] < series.shape[0] else "CYX"
        in_pages = "C" in axes
        is_plain = page.bitspersample <= 8 and page.sampleformat == 1 and not in_pages
        most_samples = 3 if page.photometric == _RGB else 1
        if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or (
            is_plain and page.samplesperpixel <= most_samples
        ):
            return None
        source, axes = (series, axes) if in_pages else (page, page.axes)
        pixels = source.shape[axes.index("Y")] * source.shape[axes.index("X")]
        on_size(pixels, source.nbytes // max(1, pixels))
        values = source.asarray()
        kept = ["Y", "X", *[axis for axis in "SC" if axis in axes][:1]]
        values = values[tuple(slice(None) if axis in kept else 0 for axis in axes)]
        left = [axis for axis in axes if axis in kept]
        bands = np.atleast_3d(values.transpose([left.index(axis) for axis in kept]))
        no_data = None
        with suppress(TypeError, ValueError):
            no_data = float(page.tags.valueof(_NO_DATA))
        first_extra = page.samplesperpixel - len(page.extrasamples)
        alphas = (first_extra + n for n, kind in enumerate(page.extrasamples) if kind)
        return Raster(
            np.abs(bands) if bands.dtype.kind == "c" else bands,  # radar's complex numbers
            next(alphas, None),
            page.photometric == _WHITE_IS_ZERO,
            no_data,
            int(page.tags.valueof(_ORIENTATION, 1)),
        )


def _read_jpeg_2000(content: bytes, on_size: OnSize) -> Raster:
    import imagecodecs

    start = content.index(b"\xff\x4f\xff\x51") + 8
    width, height, *_, bands, depth = struct.unpack_from(">8IHB", content, start)
    on_size(width * height, bands * ((depth & 0x7F) // 8 + 1))
    return Raster.with_last_as_alpha(imagecodecs.jpeg2k_decode(content, planar=False))
