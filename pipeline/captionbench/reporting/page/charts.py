"""The page's charts. Places are percentages, so a chart fits any width with text of one size."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from captionbench.core.errors import some_of
from captionbench.reporting.analysis import Analysis
from captionbench.reporting.comparison import Row
from captionbench.reporting.phrases import interval
from captionbench.reporting.plots import MEASURES, Measure, placed

Beats = Callable[[Row, Row], bool]
MOST_TICKS = 6
MOST_NAMED_POINTS = 8  # More are numbered, since a name among them would seem to be any one's.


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


def clearly_beats(analysis: Analysis, first: Row, second: Row) -> bool:
    """It is higher on the charts, and the scored photos bear that out, as the headline asks."""
    val = analysis.resampled["val_cider"].scores
    return val[first] > val[second] and analysis.resampled["cider"].beats(first, second)


def score_charts(rows: pd.DataFrame, beats: Beats) -> list[Chart]:
    """For one decoder, with `rows` in the order of its table. They share their vertical axis."""
    y = Axis([*rows["val_cider"], *rows["val_cider_low"], *rows["val_cider_high"]])
    measures = (measure for measure in MEASURES if len(placed(rows, measure)) > 1)
    return [_score_chart(rows, beats, measure, y) for measure in measures]


def _score_chart(rows: pd.DataFrame, beats: Beats, measure: Measure, y: Axis) -> Chart:
    shown = placed(rows, measure).sort_values(measure.column, kind="stable")
    values = shown[measure.column] / measure.unit
    x, is_crowded = Axis(values, measure.logarithmic), len(rows) > MOST_NAMED_POINTS
    numbers = {index: number for number, index in enumerate(rows.index, 1)}
    names = dict(zip(shown.index, map(Row, shown["encoder"], shown["decoder"]), strict=True))
    costs = {names[i]: -value if measure.more_is_better else value for i, value in values.items()}
    points = {
        names[row.Index]: Point(
            str(numbers[row.Index]) if is_crowded else row.encoder,
            f"{row.encoder}: validation CIDEr {row.val_cider:.1f} "
            f"({interval(row.val_cider_low, row.val_cider_high)}), "
            + measure.reading.format(values[row.Index]),
            x.place(values[row.Index]),
            y.place(row.val_cider),
            y.place(row.val_cider_low),
            y.place(row.val_cider_high),
            is_unbeaten(names[row.Index], costs, beats),
        )
        for row in shown.itertuples()
    }
    front = steps_up(costs, beats)
    steps = [points[row] for row in front]
    ends = [*(point.x for point in steps[1:]), 0 if measure.more_is_better else 100]
    corners = " ".join(f"{p.x},{p.y} {end},{p.y}" for p, end in zip(steps, ends, strict=True))
    absent = list(rows["encoder"].drop(shown.index))
    remark = f"Not shown, for want of {measure.noun}: {some_of(absent, 3)}." if absent else ""
    if is_crowded:
        on_line = ", ".join(row.encoder for row in front)
        remark = f"Numbered as in the table. On the line: {on_line}. {remark}"
    title = measure.title + ", log scale" * measure.logarithmic
    lines = [Line("", corners, "front")]
    return Chart(title, "Validation CIDEr", x, y, lines, list(points.values()), remark)


def is_unbeaten(row: Row, costs: Mapping[Row, float], beats: Beats) -> bool:
    """By any row that costs no more."""
    return not any(costs[other] <= costs[row] and beats(other, row) for other in costs)


def steps_up(costs: Mapping[Row, float], beats: Beats) -> list[Row]:
    """From the cheapest on, each row that beats the last. Of equal costs, the first comes first."""
    front: list[Row] = []
    for row in sorted(costs, key=costs.__getitem__):
        if not front or beats(row, front[-1]):
            front.append(row)
    return front
