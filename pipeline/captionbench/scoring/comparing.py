"""Several systems' captions of the same images, with intervals, tests and reference lines."""

from collections.abc import Mapping
from dataclasses import dataclass

from captionbench.scoring.lines import (
    References,
    constant_caption,
    one_against_the_others,
)
from captionbench.scoring.scorer import Scorer
from captionbench.scoring.significance import Estimate, estimate, units_of

Estimates = dict[str, Estimate]  # by metric


@dataclass(frozen=True)
class Comparison:
    """`lines` has `constant`, and `human` where images have several captions. Neither is tested.

    `units` counts what is resampled: images, or their groups.
    """

    systems: dict[str, Estimates]
    lines: dict[str, Estimates]
    constant_caption: str
    images: int
    units: int
    signature: dict[str, str]

    @property
    def beats_the_constant(self) -> bool:
        best = max(estimates["cider"].score for estimates in self.systems.values())
        return best > self.lines["constant"]["cider"].score


def compare_systems(
    scorer: Scorer,
    references: References,
    systems: Mapping[str, Mapping[str, str]],
    groups: Mapping[str, str] | None = None,
) -> Comparison:
    """Every system has a caption for each image of `references`, of which there are two or more."""
    signature: dict[str, str] = {}

    def estimated(
        references: References, systems: Mapping[str, Mapping[str, str]]
    ) -> dict[str, Estimates]:
        scores = {
            name: scorer.score(references, {i: captions[i] for i in references}, statistics=True)
            for name, captions in systems.items()
        }
        first, units = next(iter(scores.values())), units_of(references, groups)
        signature.update({**first.signature, **signature})
        by_metric = {
            key: estimate(key, {name: s.statistics[key] for name, s in scores.items()}, units)
            for key in first.corpus
        }
        return {name: {key: found[name] for key, found in by_metric.items()} for name in systems}

    scorer.warm_up()
    constant = constant_caption(references)
    tested = estimated(references, systems)
    lines = estimated(references, {"constant": dict.fromkeys(references, constant)})
    others, taken = one_against_the_others(references)
    if len(taken) > 1:
        lines |= estimated(others, {"human": taken})
    units = len(set(units_of(references, groups)))
    return Comparison(tested, lines, constant, len(references), units, signature)
