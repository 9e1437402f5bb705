"""A scorer that keeps each metric's statistics in the store, so a new metric repeats no other."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from captionbench.core.storage import content_digest, read_json_if_whole, write_json
from captionbench.experiment.plan import Plan
from captionbench.experiment.store import Step
from captionbench.scoring.registry import checkpoints_of, metric_class
from captionbench.scoring.results import (
    STATISTICS_FILE,
    Findings,
    Statistics,
    read_statistics,
    write_statistics,
)
from captionbench.scoring.scorer import Scorer, Scores

SIGNATURE_FILE = "signature.json"


def scorer_settings(plan: Plan) -> tuple[Any, ...]:
    settings = plan.params.score.located(plan.layout.resolve)
    tools, tokenizer = plan.signs.tools, plan.data.vocabulary.tokenizer
    spice = (settings.spice, tools, settings.corenlp, settings.spice_cache)
    # Those of the keys, whatever the hub has by the time that they are loaded.
    names = (name for key in settings.keys for name in checkpoints_of(key))
    judges = {name: plan.signs.checkpoint(name, "score.metrics") for name in names}
    foreign = plan.data.foreign_share(plan.params.data.tokenizer)
    return (*spice, tokenizer, settings.keys, plan.params.runtime.device, judges, foreign)


class StoredScorer(Scorer):
    def __init__(self, plan: Plan) -> None:
        super().__init__(*scorer_settings(plan))
        self.plan = plan

    def score(
        self,
        references: Mapping[Any, Sequence[str]],
        results: Mapping[Any, str],
        statistics: bool = False,
        photos: Mapping[Any, Path] | None = None,
        only: Collection[str] | None = None,
    ) -> Scores[Any]:
        plan, ids = self.plan, [image for image in references if image in results]
        texts = content_digest([[image, references[image], results[image]] for image in ids])

        @cache
        def computed() -> Scores[Any]:
            """All that are missing at once, since they share the tokenizer's work."""
            missing = [name for name, step in steps.items() if not plan.store.find(step)]
            return Scorer.score(self, references, results, True, photos, missing)

        def make(name: str, folder: Path, progress: Path) -> None:
            rows = {key: own for key, own in computed().statistics.items() if key == name}
            found = {key: own for key, own in computed().findings.items() if key == name}
            write_statistics(folder / STATISTICS_FILE, Statistics(ids, rows, findings=found))
            write_json(
                folder / SIGNATURE_FILE,
                self._signature(list(rows), self._references_of(references, ids)),
            )

        steps = {}
        for name in plan.signs.metrics if only is None else only:
            inputs = {"metric": name, "captions": texts, **plan.signs.metrics[name]}
            inputs |= {"tokenizer": plan.data.vocabulary.tokenizer, "language": self._foreign}
            if metric_class(name).needs_photos:
                inputs["photos"] = plan.data.photos_digest(ids)
            steps[name] = Step("metric", inputs, partial(make, name), name)
        rows: dict[str, np.ndarray] = {}
        signature: dict[str, str] = {}
        findings: Findings = {}
        for step in steps.values():
            folder = plan.store.get(step).folder
            stored = read_statistics(folder / STATISTICS_FILE)
            rows |= stored.rows
            findings |= stored.findings
            signature |= read_json_if_whole(folder / SIGNATURE_FILE)
        return Scores.from_statistics(ids, rows, signature, findings)
