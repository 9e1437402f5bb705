"""A pipeline's reference lines, scored once and kept beside its results."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from captionbench.result_arrays import Statistics, read_statistics, write_statistics
from captionbench.scoring.reference_lines import (
    References,
    constant_caption,
    one_against_the_others,
)
from captionbench.storage import StoredFormat

if TYPE_CHECKING:
    from captionbench.scoring.scorer import Scorer

LINES = StoredFormat("lines", 1)


@dataclass(frozen=True)
class Lines:
    """`statistics` has `constant`, and `human` where images have several captions."""

    constant_caption: str
    statistics: dict[str, Statistics]


def write_lines(folder: Path, scorer: "Scorer", train: References, references: References) -> None:
    """The constant caption comes from `train`, like all else that a model knows."""
    constant = constant_caption(train)
    lines = {"constant": (references, dict.fromkeys(references, constant))}
    others, taken = one_against_the_others(references)
    if len(taken) > 1:
        lines["human"] = (others, taken)
    for name, (texts, results) in lines.items():
        rows = scorer.score(texts, results, statistics=True).statistics
        write_statistics(folder / f"{name}.safetensors", Statistics(list(texts), rows))
    LINES.write_json(folder / "lines.json", {"constant_caption": constant, "lines": list(lines)})


def read_lines(folder: Path) -> Lines:
    content = LINES.read_json(folder / "lines.json")
    found = {name: read_statistics(folder / f"{name}.safetensors") for name in content["lines"]}
    return Lines(content["constant_caption"], found)
