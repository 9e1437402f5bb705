"""Charts as the page draws them: in percentages, so they fit any width with text of one size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from captionbench.reporting.analysis import Analysis
from captionbench.reporting.charts import MEASURES, Chart, Point, score_chart
from captionbench.reporting.phrases import interval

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
class Line:
    """`corners` are in SVG's form, with y upwards."""

    name: str
    corners: str
    style: str


@dataclass(frozen=True)
class Drawing:
    """`points` have each one's name and description."""

    x_title: str
    y_title: str
    x: Axis
    y: Axis
    lines: list[Line]
    points: list[tuple[Point, str, str]] = field(default_factory=list)
    remark: str = ""


def score_drawings(rows: pd.DataFrame, analysis: Analysis) -> list[Drawing]:
    """For one decoder, with `rows` in the order of its table. They share their vertical axis.

    A row counts as better only if the scored photos bear that out, as the headline asks.
    """
    y = Axis([*rows["val_cider"], *rows["val_cider_low"], *rows["val_cider_high"]])
    title = f"Validation {analysis.title}"
    charts = (score_chart(rows, one, "val_cider", title, analysis.beats) for one in MEASURES)
    is_crowded = len(rows) > MOST_NAMED_POINTS
    return [_drawing(chart, y, is_crowded) for chart in charts if len(chart.points) > 1]


def _drawing(chart: Chart, y: Axis, is_crowded: bool) -> Drawing:
    measure, front = chart.measure, chart.series[0].front
    x = Axis((point.x for point in chart.points), measure.logarithmic)
    score = chart.y_title.replace("Validation", "validation")
    points = [
        (
            point,
            str(point.number) if is_crowded else point.encoder,
            f"{point.encoder}: {score} {point.y:.1f} ({interval(point.low, point.high)}), "
            + measure.reading.format(point.x),
        )
        for point in sorted(chart.points, key=lambda point: point.x)
    ]
    ends = [*(x.place(point.x) for point in front[1:]), 0 if measure.more_is_better else 100]
    steps = ((x.place(p.x), y.place(p.y), end) for p, end in zip(front, ends, strict=False))
    corners = " ".join(f"{start},{height} {end},{height}" for start, height, end in steps)
    remark = f"{chart.remark(3)}." if chart.absent else ""
    if is_crowded:
        on_line = ", ".join(point.encoder for point in front)
        remark = f"Numbered as in the table. {f'On the line: {on_line}. ' if front else ''}{remark}"
    title = f"{measure.title}, log scale" if measure.logarithmic else measure.title
    lines = [Line("", corners, "front")] if front else []
    return Drawing(title, chart.y_title, x, y, lines, points, remark)
