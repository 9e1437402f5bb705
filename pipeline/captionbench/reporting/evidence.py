"""What the intervals and the page are made from, beyond the scores."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from captionbench.datasets.vocabulary import Vocabulary
from captionbench.features.records import Speed
from captionbench.reporting.comparison import Cell
from captionbench.reporting.judging import Judge
from captionbench.reporting.ranking import Ranking
from captionbench.reporting.search import Search
from captionbench.scoring.lines import Lines, References
from captionbench.scoring.registry import measure_among
from captionbench.scoring.results import (
    ATTENTION_FILE,
    STATISTICS_FILE,
    Statistics,
    WordMaps,
    read_attention,
    read_statistics,
)
from captionbench.scoring.totals import score_of


@dataclass(frozen=True)
class Repeat:
    """How to make the run again. `values` and their text, `settings`, have paths cut short.

    Given changes by dotted key, `command_with` gives a command to pass on, and `command_here` one
    that has this machine's paths.
    """

    command: str
    values: Mapping[str, Any]
    settings: str
    command_with: Callable[[Mapping[str, Any]], str]
    command_here: Callable[[Mapping[str, Any]], str]
    commit: str
    date: str


@dataclass(frozen=True)
class Evidence:
    """`folders` hold the cells' results. `references` are of the scored split.

    `nearest` and `untuned` are by encoder, and `slices` by column and image. `warnings` are of the
    data. `folds` has each one's training captions and scored references. `records` are of the
    features that each model read, which may know more of them than the model does. `final` names
    a model of all the photos, and `last_run` is the provenance that this report replaces.
    """

    folders: Mapping[Cell, Path]
    lines: Lines
    judge: Judge
    references: Mapping[str, Sequence[str]]
    train: Mapping[str, Sequence[str]]
    vocabulary: Vocabulary
    photos: Mapping[str, Path]
    speeds: Mapping[str, Speed]
    repeat: Repeat
    ranking: Ranking | None = None
    nearest: Mapping[str, Statistics] = field(default_factory=dict)
    untuned: Mapping[str, Statistics] = field(default_factory=dict)
    slices: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    folds: Sequence[tuple[References, References]] = ()
    records: Mapping[Cell, Mapping[str, Any]] = field(default_factory=dict)
    final: Mapping[str, Any] | None = None
    last_run: Mapping[str, Any] = field(default_factory=dict)
    search: Search | None = None

    @property
    def rates(self) -> dict[str, float]:
        return {label: speed.images_per_second for label, speed in self.speeds.items()}

    def statistics_of(self, cell: Cell) -> Statistics:
        return read_statistics(self.folders[cell] / STATISTICS_FILE)

    def scores_by_image(self, cell: Cell) -> dict[str, float]:
        found = self.statistics_of(cell)
        measure = measure_among(found.rows)
        return dict(zip(found.images, score_of(measure, found.rows[measure]).tolist(), strict=True))

    @property
    def new_images(self) -> list[str]:
        """The scored ones that have not leaked, or else all."""
        return [i for i in self.references if i not in self.judge.leaked] or list(self.references)

    def captions_of(self, cell: Cell) -> dict[str, str]:
        rows = json.loads((self.folders[cell] / "captions.json").read_text(encoding="utf-8"))
        return {row["image_id"]: row["caption"] for row in rows}

    def attention_of(self, cell: Cell) -> dict[str, WordMaps]:
        path = self.folders[cell] / ATTENTION_FILE
        return read_attention(path) if path.is_file() else {}
