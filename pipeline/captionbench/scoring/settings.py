"""The `score` section of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from captionbench.scoring.registry import CIDERS, chosen_metrics, metrics_among


@dataclass(frozen=True)
class ScoreSettings:
    split: Literal["test", "val"] = "test"
    spice: Literal["spacy", "official", "none"] = "spacy"
    corenlp: str = "auto"
    spice_cache: str = "auto"
    metrics: str | tuple[str, ...] = "auto"
    # params.yaml turns it on. A project that lacks the line is not trained further unasked.
    further_seeds: bool = False

    @property
    def keys(self) -> list[str]:
        """Of the metrics. CIDEr is always one, since models are chosen by it."""
        return metrics_among([*chosen_metrics(self.metrics, self.spice), *CIDERS])

    def located(self, resolve: Callable[[str], Path]) -> Self:
        """With its paths made absolute."""
        corenlp = self.corenlp if self.corenlp in ("auto", "none") else str(resolve(self.corenlp))
        cache = self.spice_cache if self.spice_cache == "auto" else str(resolve(self.spice_cache))
        return replace(self, corenlp=corenlp, spice_cache=cache)
