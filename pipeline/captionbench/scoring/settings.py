"""The `score` section of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self


@dataclass(frozen=True)
class ScoreSettings:
    split: Literal["test", "val"] = "test"
    spice: Literal["spacy", "official", "none"] = "spacy"
    corenlp: str = "auto"
    spice_cache: str = "auto"

    def located(self, resolve: Callable[[str], Path]) -> Self:
        """With its paths made absolute."""
        corenlp = self.corenlp if self.corenlp in ("auto", "none") else str(resolve(self.corenlp))
        cache = self.spice_cache if self.spice_cache == "auto" else str(resolve(self.spice_cache))
        return replace(self, corenlp=corenlp, spice_cache=cache)
