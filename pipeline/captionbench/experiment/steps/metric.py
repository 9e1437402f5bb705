"""A scorer that keeps each metric's statistics in the store, so a new metric repeats no other."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from captionbench.core.storage import content_digest, read_json_if_whole, write_json
from captionbench.experiment.store.keeping import Key
from captionbench.scoring.registry import metric_class
from captionbench.scoring.results import (
    STATISTICS_FILE,
    Findings,
    Statistics,
    read_statistics,
    write_statistics,
)
from captionbench.scoring.scorer import Scorer, Scores

if TYPE_CHECKING:
    from captionbench.experiment.steps.yardstick import Yardstick

SIGNATURE_FILE = "signature.json"


class StoredScorer(Scorer):
    def __init__(self, yardstick: "Yardstick") -> None:
        bench, language = yardstick.prepare.bench, yardstick.language
        given = yardstick.given.located(bench.layout.resolve)
        super().__init__(
            given.spice,
            bench.tools,
            given.corenlp,
            given.spice_cache,
            language["tokenizer"],
            given.keys,
            bench.runtime.device,
            yardstick.judges,
            language["language"],
        )
        self._yardstick, self._store = yardstick, bench.store

    def score(
        self,
        references: Mapping[Any, Sequence[str]],
        results: Mapping[Any, str],
        statistics: bool = False,
        photos: Mapping[Any, Path] | None = None,
        only: Collection[str] | None = None,
    ) -> Scores[Any]:
        yardstick, ids = self._yardstick, [image for image in references if image in results]
        texts = content_digest([[image, references[image], results[image]] for image in ids])
        keys = {}
        for name in yardstick.signatures if only is None else only:
            inputs = {"metric": name, "captions": texts, **yardstick.signatures[name]}
            if metric_class(name).needs_photos:
                inputs["photos"] = yardstick.data.photos_digest(ids)
            keys[name] = Key("metric", inputs | yardstick.language)

        @cache
        def computed() -> Scores[Any]:
            """All that are missing at once, since they share the tokenizer's work."""
            missing = [name for name, key in keys.items() if not self._store.find(key)]
            return Scorer.score(self, references, results, True, photos, missing)

        def make(name: str, folder: Path, progress: Path) -> None:
            rows = {key: own for key, own in computed().statistics.items() if key == name}
            found = {key: own for key, own in computed().findings.items() if key == name}
            write_statistics(folder / STATISTICS_FILE, Statistics(ids, rows, findings=found))
            signature = self._signature(list(rows), self._references_of(references, ids))
            write_json(folder / SIGNATURE_FILE, signature)

        rows: dict[str, np.ndarray] = {}
        signature: dict[str, str] = {}
        findings: Findings = {}
        for name, key in keys.items():
            folder = self._store.get(key, partial(make, name), name).folder
            stored = read_statistics(folder / STATISTICS_FILE)
            rows |= stored.rows
            findings |= stored.findings
            signature |= read_json_if_whole(folder / SIGNATURE_FILE)
        return Scores.from_statistics(ids, rows, signature, findings)
