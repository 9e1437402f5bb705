"""The page's charts. Places are percentages, so a chart fits any width with text of one size."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from captionbench.core.errors import some_of
from captionbench.reporting.comparison import Cell
from captionbench.reporting.plots import MEASURES, Measure, pareto_front, placed

CURVES = {
    "val_cider": "Validation CIDEr (greedy)",
    "val_loss": "Validation loss",
    "train_loss": "Training loss",
}
MOST_TICKS, MOST_POINTS_A_CURVE = 6, 100
MOST_NAMED_POINTS = 8  # More are numbered, since a name among them would seem to be any one's.
COLOURS, DASHES = 8, 4  # as many as page.css has


class Axis:
    def __init__(
        self, values: Iterable[float], logarithmic: bool = False, whole_numbers: bool = False
    ) -> None:
        self._warp = math.log if logarithmic else float
        warped = [self._warp(value) for value in values]
        margin = 0.08 * (max(warped) - min(warped)) or 0.5
        self._low, self._high = min(warped) - margin, max(warped) + margin
        ends = [math.exp(end) if logarithmic else end for end in (self._low, self._high)]
        locators: list[Locator] = [
            MaxNLocator(MOST_TICKS - 1, integer=whole_numbers, min_n_ticks=1, steps=[1, 2, 5, 10])
        ]
        if logarithmic and ends[1] > 8 * ends[0]:
            locators = [LogLocator(subs=subs) for subs in ((1, 2, 5), (1, 3), (1,))]
        for locator in locators:
            ticks = [t for t in locator.tick_values(*ends) if max(0, ends[0]) <= t <= ends[1]]
            if len(ticks) <= MOST_TICKS:
                break
        self.ticks = [(self.place(tick), f"{round(tick, 9):g}") for tick in ticks]

    def place(self, value: float) -> float:
        return round(100 * (self._warp(value) - self._low) / (self._high - self._low), 2)


@dataclass(frozen=True)
class Point:
    label: str
    description: str
    x: float
    y: float
    low: float
    high: float
    on_front: bool


@dataclass(frozen=True)
class Line:
    """`corners` are in SVG's form, with y upwards."""

    name: str
    corners: str
    style: str


@dataclass(frozen=True)
class Chart:
    x_title: str
    y_title: str
    x: Axis
    y: Axis
    lines: list[Line]
    points: list[Point] = field(default_factory=list)
    remark: str = ""


def score_charts(rows: pd.DataFrame) -> list[Chart]:
    """For one decoder, with `rows` in the order of its table. They share their vertical axis."""
    y = Axis([*rows["cider"], *rows["cider_low"], *rows["cider_high"]])
    return [_score_chart(rows, measure, y) for measure in MEASURES if len(placed(rows, measure))]


def _score_chart(rows: pd.DataFrame, measure: Measure, y: Axis) -> Chart:
    shown, front = placed(rows, measure), pareto_front(rows, measure)
    values = shown[measure.column] / measure.unit
    x = Axis(values, measure.logarithmic)
    numbers = {index: number for number, index in enumerate(rows.index, 1)}
    crowded = len(rows) > MOST_NAMED_POINTS
    points = {
        row.Index: Point(
            str(numbers[row.Index]) if crowded else row.encoder,
            f"{row.encoder}: CIDEr {row.cider:.1f} ({row.cider_low:.1f} to {row.cider_high:.1f}) "
            f"at {values[row.Index]:,.1f}",
            x.place(values[row.Index]),
            y.place(row.cider),
            y.place(row.cider_low),
            y.place(row.cider_high),
            row.Index in front.index,
        )
        for row in shown.sort_values(measure.column).itertuples()
    }
    steps = [points[index] for index in front.index]
    ends = [*(point.x for point in steps[1:]), 0 if measure.more_is_better else 100]
    corners = " ".join(f"{p.x},{p.y} {end},{p.y}" for p, end in zip(steps, ends, strict=True))
    absent = list(rows["encoder"].drop(shown.index))
    remark = f"Not shown, for want of {measure.noun}: {some_of(absent, 3)}." if absent else ""
    if crowded:
        remark = f"Numbered as in the table. On the front: {', '.join(front['encoder'])}. {remark}"
    line = Line("", corners, "front")
    title = measure.title + ", log scale" * measure.logarithmic
    return Chart(title, "CIDEr", x, y, [line], list(points.values()), remark)


def curve_charts(curves: Mapping[Cell, pd.DataFrame]) -> dict[str, list[Chart]]:
    """By decoder. An encoder keeps its colour throughout, for all its seeds."""
    encoders = dict.fromkeys(cell.encoder for cell in curves)
    styles = {
        name: f"colour{place % COLOURS} dash{place // COLOURS % DASHES}"
        for place, name in enumerate(encoders)
    }
    charts: dict[str, list[Chart]] = {}
    for decoder in dict.fromkeys(cell.decoder for cell in curves):
        own = {cell: _thinned(one) for cell, one in curves.items() if cell.decoder == decoder}
        together = pd.concat(own.values())
        x, charts[decoder] = Axis(together["epoch"], whole_numbers=True), []
        for key, title in CURVES.items():
            y = Axis(together[key])
            lines = [
                Line(cell.encoder, _corners(x, y, one["epoch"], one[key]), styles[cell.encoder])
                for cell, one in own.items()
            ]
            charts[decoder].append(Chart("Epoch", title, x, y, lines))
    return charts


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """Counted from the end, which is kept."""
    return curve.iloc[:: -math.ceil(len(curve) / MOST_POINTS_A_CURVE)].iloc[::-1]


def _corners(x: Axis, y: Axis, epochs: pd.Series, values: pd.Series) -> str:
    corners = [f"{x.place(a):.1f},{y.place(b):.1f}" for a, b in zip(epochs, values, strict=True)]
    return " ".join(corners * 2 if len(corners) == 1 else corners)  # which draws a dot
