"""The photos that a run's claims may rest on, and the tests that are made on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from captionbench.reporting.rows import Row
from captionbench.scoring.registry import measure_among, metrics_among
from captionbench.scoring.results import Statistics
from captionbench.scoring.significance import LEVEL, Gap, Resampled, resample_metrics, units_of
from captionbench.scoring.verdict import ChosenOn, tested_for

LEAST_UNLEAKED_UNITS = 10
Runs = Mapping[Row, Sequence[Statistics]]


@dataclass(frozen=True)
class Lead:
    """Over a reference line, which `encoder` gave, if any. `p` is of this one pair."""

    encoder: str
    lead: Gap
    p: float

    @property
    def is_shown(self) -> bool:
        return self.lead.points > 0 and self.p < LEVEL


@dataclass(frozen=True)
class Judge:
    """`groups` and `folds` are by image. `leaked` has the held-out images that were seen before."""

    groups: Mapping[str, str] = field(default_factory=dict)
    leaked: frozenset[str] = frozenset()
    folds: Mapping[str, int] = field(default_factory=dict)

    def units(self, images: Iterable[str]) -> int:
        return len(set(units_of((i for i in images if i not in self.leaked), self.groups)))

    def has_enough(self, run: Statistics) -> bool:
        """`val_images` has leaked photos only if too few others were left to choose by."""
        if not self.leaked.isdisjoint(run.val_images):
            return False
        return self.leaked.isdisjoint(run.images) or self.units(run.images) >= LEAST_UNLEAKED_UNITS

    def unleaked(self, runs: Runs) -> Runs:
        return {row: [run.without(self.leaked) for run in own] for row, own in runs.items()}

    def tested(
        self, whole: Mapping[str, Resampled[Row]], runs: Runs, choice: Row
    ) -> dict[str, Resampled[Row]]:
        """By metric, as `whole` is, which has the leaked photos too."""
        tested, first, measure = dict(whole), runs[choice][0], measure_among(whole)
        if not self.leaked.isdisjoint(first.images):
            keys, ours = metrics_among(whole), [row for row in runs if row.is_ours]
            tested |= resample_metrics(keys, self.unleaked(runs), self.groups, ours, self.folds)
        is_apart = first.val_images and set(first.val_images).isdisjoint(first.images)
        chosen_on: ChosenOn = "other photos" if is_apart else "some of these photos"
        return tested | {measure: tested_for(tested[measure], choice, chosen_on)}

    def lead(self, runs: Sequence[Statistics], line: Statistics, encoder: str = "") -> Lead:
        sides = {"model": runs, "line": [line]}
        fair = {name: [run.without(self.leaked) for run in own] for name, own in sides.items()}
        measure = measure_among(line.rows)
        pair = resample_metrics([measure], fair, self.groups)[measure]
        return Lead(encoder, pair.gap("model", "line"), pair.p("model", "line"))
