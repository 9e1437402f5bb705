"""CIDEr on each kind of photo that a column of the user's table tells apart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from captionbench.reporting.rows import Row
from captionbench.scoring.registry import measure_among
from captionbench.scoring.results import Statistics
from captionbench.scoring.significance import resample, units_of

LEAST_UNITS = 3  # A smaller slice has no scores.
RESAMPLES = 1000


@dataclass(frozen=True)
class SliceScore:
    row: Row
    score: float
    low: float
    high: float


@dataclass(frozen=True)
class Slice:
    """`scores` are from the best down. `p` is of the best's lead over `chosen`, if another.

    It is corrected for all the rows, and all the slices, in which such a lead could have shown.
    """

    value: str
    images: int
    scores: list[SliceScore]
    p: float | None


def score_slices(
    labels: Mapping[str, Mapping[str, str]],
    runs: Mapping[Row, Sequence[Statistics]],
    groups: Mapping[str, str],
    chosen: Row,
) -> dict[str, list[Slice]]:
    """By column, from the largest slice down. `labels` has each column's values by image.

    `chosen` is the row that leads on all the photos together.
    """
    images, measure = runs[chosen][0].images, measure_among(runs[chosen][0].rows)
    places: dict[tuple[str, str], list[int]] = defaultdict(list)
    for column, values in labels.items():
        for place, image in enumerate(images):
            places[column, values[image]].append(place)
    units = {key: units_of([images[n] for n in own], groups) for key, own in places.items()}
    chances = sum(len(set(own)) >= LEAST_UNITS for own in units.values()) * (len(runs) - 1)
    ours = [row for row in runs if row.is_ours]
    found: dict[str, list[Slice]] = {column: [] for column in labels}
    for key, own in sorted(places.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        scores, p = [], None
        if len(set(units[key])) >= LEAST_UNITS:
            rows = {row: [run.rows[measure][own] for run in runs[row]] for row in [chosen, *runs]}
            table = resample(measure, rows, units[key], RESAMPLES, trained=ours)
            ranked = table.ranked(rows)
            scores = [SliceScore(row, table.scores[row], *table.interval(row)) for row in ranked]
            if ranked[0] != chosen:
                p = min(1.0, chances * table.p_alone(ranked[0], chosen))
        found[key[0]].append(Slice(key[1], len(own), scores, p))
    return {column: own for column, own in found.items() if sum(bool(s.scores) for s in own) > 1}
