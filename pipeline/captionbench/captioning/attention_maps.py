"""A picture of where a decoder looked for each word."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from torch import Tensor

COLUMNS = 6
# Tried in turn for letters that matplotlib's own font lacks.
_WIDE_FONTS = ("Noto Sans", "Nirmala", "Microsoft YaHei", "PingFang", "Arial Unicode")


def save_attention(path: Path, pixels: Tensor, maps: Sequence[tuple[str, Tensor]]) -> None:
    """The photo, then a copy for each word, which is dark where that word's weights are low."""
    panels = 1 + len(maps)
    columns, rows = min(COLUMNS, panels), math.ceil(panels / COLUMNS)
    figure = Figure(figsize=(190 * columns / 100, 215 * rows / 100), layout="constrained")
    photo = pixels.numpy()
    if pixels.is_floating_point():  # as a plug-in's transform left it
        photo = (photo - photo.min()) / max(np.ptp(photo), 1e-9)
    installed = sorted(font_manager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in installed if name.startswith(_WIDE_FONTS))]
    for place, (word, weights) in enumerate([("", None), *maps], 1):
        axes = figure.add_subplot(rows, columns, place)
        extent = axes.imshow(photo).get_extent()
        if weights is not None:
            side = math.isqrt(len(weights))
            shade = np.zeros((side, side, 4))
            shade[..., 3] = 0.85 * (1 - (weights / weights.max()).view(side, side).numpy())
            axes.imshow(shade, extent=extent, interpolation="bicubic")
        axes.set_title(word or " ", parse_math=False, fontfamily=fonts)
        axes.set_axis_off()
    figure.supxlabel("The brighter a part, the more the decoder looked at it.", fontsize=9)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, format="png", dpi=100, metadata={"Software": None})
