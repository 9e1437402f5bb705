"""What an encoder's score is plotted against, and which encoders no other betters in both."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Measure:
    """`name` is its plot's file name. A value of `column` is shown in multiples of `unit`."""

    name: str
    column: str
    title: str
    noun: str
    unit: float = 1
    logarithmic: bool = True
    more_is_better: bool = False


PARAMETERS = Measure(
    "parameters", "encoder_params", "Encoder parameters (millions)", "a parameter count", 1e6
)
IMAGENET_ERROR = Measure(
    "imagenet_error", "top5_error", "ImageNet top-5 error (%)", "an ImageNet error", 1, False
)
SPEED = Measure(
    "speed", "speed", "Extraction speed (images a second)", "a timing", more_is_better=True
)
MEASURES = (PARAMETERS, IMAGENET_ERROR, SPEED)


def placed(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """The rows that have this measure."""
    if measure.column not in rows:
        return rows.iloc[:0].assign(**{measure.column: 0.0})
    known = rows.dropna(subset=measure.column).astype({measure.column: float})
    return known[known[measure.column] > 0] if measure.logarithmic else known


def pareto_front(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """From the cheapest on, each row that scores above all before it."""
    by_cost = placed(rows, measure).sort_values(
        [measure.column, "cider"], ascending=[not measure.more_is_better, False]
    )
    return by_cost[by_cost["cider"] > by_cost["cider"].cummax().shift(fill_value=-1)]
