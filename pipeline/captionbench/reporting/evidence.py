"""What the intervals and the page are made from, beyond the scores."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from captionbench.datasets.vocabulary import Vocabulary
from captionbench.features.records import Speed
from captionbench.reporting.comparison import Cell
from captionbench.reporting.ranking import Ranking
from captionbench.scoring.lines import Lines, References
from captionbench.scoring.results import (
    ATTENTION_FILE,
    STATISTICS_FILE,
    Statistics,
    WordMaps,
    read_attention,
    read_statistics,
)


@dataclass(frozen=True)
class Repeat:
    """How to make the run again: as it is, and `with_seeds` enough to judge them by."""

    command: str
    with_seeds: str
    settings: str
    commit: str
    date: str


@dataclass(frozen=True)
class Evidence:
    """`folders` hold the cells' results. `references` are of the scored split.

    `nearest` and `untuned` are by encoder, and `slices` by column and image. `warnings` are of the
    data. `folds` has each one's training captions and scored references. `records` are of the
    features that each model read, which may know more of them than the model does.
    """

    folders: Mapping[Cell, Path]
    lines: Lines
    groups: Mapping[str, str]
    references: Mapping[str, Sequence[str]]
    train: Mapping[str, Sequence[str]]
    vocabulary: Vocabulary
    photos: Mapping[str, Path]
    speeds: Mapping[str, Speed]
    ranking: Ranking | None = None
    nearest: Mapping[str, Statistics] = field(default_factory=dict)
    untuned: Mapping[str, Statistics] = field(default_factory=dict)
    slices: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    folds: Sequence[tuple[References, References]] = ()
    repeat: Repeat | None = None
    records: Mapping[Cell, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def rates(self) -> dict[str, float]:
        return {label: speed.images_per_second for label, speed in self.speeds.items()}

    def statistics_of(self, cell: Cell) -> Statistics:
        return read_statistics(self.folders[cell] / STATISTICS_FILE)

    def captions_of(self, cell: Cell) -> dict[str, str]:
        rows = json.loads((self.folders[cell] / "captions.json").read_text(encoding="utf-8"))
        return {row["image_id"]: row["caption"] for row in rows}

    def attention_of(self, cell: Cell) -> dict[str, WordMaps]:
        path = self.folders[cell] / ATTENTION_FILE
        return read_attention(path) if path.is_file() else {}
