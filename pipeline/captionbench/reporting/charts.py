"""A chart of score against cost. plots.py draws it for files, and page/charts.py for the page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from captionbench.core.errors import some_of
from captionbench.reporting.rows import FINE_TUNED, ROW, Row, encoder_label

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Measure:
    """`name` is its plot's file name. A value of `column` is shown in multiples of `unit`.

    `reading` puts one such value in words. Only where it `is_a_cost` is there a front to draw.
    """

    name: str
    column: str
    title: str
    noun: str
    unit: float = 1
    logarithmic: bool = True
    more_is_better: bool = False
    reading: str = "{:,.1f}"
    is_a_cost: bool = True

    def can_show(self, value: float | None) -> bool:
        return value is not None and (value > 0 if self.logarithmic else value >= 0)


PARAMETERS = Measure(
    "parameters",
    "encoder_params",
    "Encoder parameters (millions)",
    "a parameter count",
    unit=1e6,
    reading="{:,.1f} million parameters",
)
IMAGENET_ERROR = Measure(
    "imagenet_error",
    "top5_error",
    "ImageNet top-5 error (%)",
    "an ImageNet error",
    logarithmic=False,
    reading="{:.1f}% top-5 error on ImageNet",
    is_a_cost=False,
)
SPEED = Measure(
    "speed",
    "speed",
    "Extraction speed (images a second)",
    "a timing",
    more_is_better=True,
    reading="{:,.1f} images a second",
)
MEASURES = (PARAMETERS, IMAGENET_ERROR, SPEED)


@dataclass(frozen=True)
class Point:
    """`number` is its place in its table. It `is_beaten` if one that costs no more is better."""

    encoder: str
    label: str
    number: int
    x: float
    y: float
    low: float
    high: float
    is_beaten: bool


@dataclass(frozen=True)
class Series:
    """`front` has, from the cheapest on, each point that is better than the last."""

    name: str
    points: list[Point]
    front: list[Point]


@dataclass(frozen=True)
class Chart:
    """`absent` are the encoders that lack the measure."""

    measure: Measure
    y_title: str
    series: list[Series]
    absent: list[str]

    @property
    def points(self) -> list[Point]:
        return [point for series in self.series for point in series.points]

    def remark(self, most_named: int) -> str:
        names = some_of(self.absent, most_named)
        return f"Not shown, for want of {self.measure.noun}: {names}" if self.absent else ""


def score_chart(
    comparison: "pd.DataFrame",
    measure: Measure,
    key: str,
    y_title: str,
    confirms: Callable[[Row, Row], bool] = lambda higher, lower: True,
) -> Chart:
    """A series for each decoder. A row is better than another if it is higher, and `confirms`."""
    decoders = (rows for _, rows in comparison.groupby("decoder", sort=False))
    series = [own for rows in decoders if (own := _series(rows, measure, key, confirms)).points]
    shown = {point.encoder for own in series for point in own.points}
    absent = [name for name in comparison["encoder"].unique() if name not in shown]
    return Chart(measure, y_title, series, absent)


def _series(
    rows: "pd.DataFrame", measure: Measure, key: str, confirms: Callable[[Row, Row], bool]
) -> Series:
    numbers = {row: number for number, row in enumerate(rows[ROW], 1)}
    shown = {f[ROW]: f for f in rows.to_dict("records") if measure.can_show(f[measure.column])}
    sign = -1 if measure.more_is_better else 1
    costs = {row: sign * figures[measure.column] for row, figures in shown.items()}

    def is_better(row: Row, other: Row) -> bool:
        return measure.is_a_cost and shown[row][key] > shown[other][key] and confirms(row, other)

    points = {
        row: Point(
            row.encoder,
            encoder_label(row.encoder, figures["weights"].removesuffix(FINE_TUNED)),
            numbers[row],
            figures[measure.column] / measure.unit,
            figures[key],
            figures[f"{key}_low"],
            figures[f"{key}_high"],
            is_beaten=any(costs[other] <= costs[row] and is_better(other, row) for other in shown),
        )
        for row, figures in shown.items()
    }
    front: list[Row] = []
    for row in sorted(
        shown if measure.is_a_cost else (), key=lambda row: (costs[row], -shown[row][key])
    ):
        if not front or is_better(row, front[-1]):
            front.append(row)
    name = rows["decoder"].iloc[0]
    if any(figures["weights"].endswith(FINE_TUNED) for figures in shown.values()):
        name += " (fine-tuned)"
    if all(figures["self_critical"] for figures in shown.values()):
        name += " (self-critical)"
    return Series(name, list(points.values()), [points[row] for row in front])
