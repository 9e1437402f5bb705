"""The `score` section of the parameters."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ScoreSettings:
    split: Literal["test", "val"] = "test"
    spice: Literal["spacy", "none"] = "spacy"
