"""What a run would do, and why, without doing it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from captionbench.captioning.members import Member, describe
from captionbench.core.errors import some_of
from captionbench.core.storage import content_digest
from captionbench.experiment.adoption import adopt
from captionbench.experiment.inputs import Features
from captionbench.experiment.plan import Plan
from captionbench.experiment.rows import JoinedRow, networks_of
from captionbench.experiment.scoring import Scoring
from captionbench.experiment.store import Finished, Step


@dataclass(frozen=True)
class Pending:
    """`of` is the stage's arguments: an encoder, a cell, or another row's name.

    `photos` is how many an extraction lacks.
    """

    stage: str
    of: tuple[Any, ...]
    why: str
    photos: int = 0

    @property
    def name(self) -> str:
        return describe(self.of) if isinstance(self.of, Member) else self.of[0]


class _NotMadeError(Exception):
    def __init__(self, step: Step) -> None:
        self.step = step


def pending(plan: Plan) -> list[Pending]:
    """The data is read, and kept in the store. No output changes."""
    adopt(plan)
    return list(_Forecast(plan.params, plan.layout).pending())


class _Forecast(Plan):
    def get(self, step: Step) -> Finished:
        if found := self.store.find(step):
            return found
        raise _NotMadeError(step)

    def pending(self) -> Iterator[Pending]:
        scoring, cells = Scoring(self), self.cells()
        wanted: list[tuple[str, tuple[Any, ...], Callable[[], Step]]] = []
        wanted += (("extract", (e,), partial(self.extract, e)) for e in self._to_extract())
        wanted += (("train", cell, partial(self._training, cell)) for cell in cells)
        wanted += (("finetune", c, partial(self._tuning, c)) for c in cells if self.is_tuned(c))
        wanted += (("score", cell, partial(scoring.result, cell)) for cell in cells)
        wanted += (("ensemble", (e,), partial(scoring.ensemble, e)) for e in self.params.ensembles)
        wanted += (
            ("outside", (e,), partial(self._outside, scoring, e)) for e in self.params.outside
        )
        for stage, of, step in wanted:
            try:
                own = step()
            except _NotMadeError as first:
                is_own = stage == "ensemble" and first.step.kind == "weigh"
                after = f"it follows {first.step.kind} {first.step.label}"
                yield Pending(stage, of, "its weights are to be fitted" if is_own else after)
            else:
                if not self.store.find(own):
                    earlier = self._earlier(own.label) if stage == "extract" else []
                    photos = self._lacking(own.label, earlier) if stage == "extract" else 0
                    yield Pending(stage, of, self._why(own, earlier, photos), photos)

    def _to_extract(self) -> Iterator[str]:
        """Encoders that are only joined are not needed once the joint file is there."""
        needed = set(self.params.encoders)
        for label, row in self.params.encoders.items():
            if isinstance(row, JoinedRow) and not self.store.find(self.extract(label)):
                needed |= row.parts.keys()
        return (label for label in self.params.feature_rows if label in needed)

    def _training(self, cell: Member) -> Step:
        return self._next(fold.train(cell) for fold in self.folds)

    def _tuning(self, cell: Member) -> Step:
        steps = (step for fold in self.folds for step in (fold.finetune, fold.extract_tuned))
        return self._next(step(cell) for step in steps)

    def _outside(self, scoring: Scoring, label: str) -> Step:
        return self._next(scoring.outside(label, n) for n in range(self.params.outside[label].runs))

    def _next(self, steps: Iterable[Step]) -> Step:
        """The first that is not done, or else the last."""
        for step in steps:
            if not self.store.find(step):
                break
        return step

    def _features(self, label: str) -> Features:
        """As they will be, so far as earlier files tell."""
        if found := self.store.find(step := self.extract(label)):
            return Features.read(found.folder)
        if not (earlier := self._earlier(label)):
            raise _NotMadeError(step)
        known = _rows_by_photo(earlier)
        rows = {one.id: known.get(one.sha256, one.sha256) for one in self.extracted(label)}
        return replace(earlier[0], rows=rows)

    def _earlier(self, label: str) -> list[Features]:
        row, sign = self.params.feature_rows[label], self.network_sign(label)
        if not networks_of(row):
            return []
        found = []
        for one in self.store.finished("extract"):
            inputs = one.step.inputs
            is_same = content_digest({key: inputs.get(key) for key in sign}) == content_digest(sign)
            if is_same or ("file" in inputs and _could_be(Features.read(one.folder).record, sign)):
                found.append(Features.read(one.folder))
        return found

    def _lacking(self, label: str, earlier: list[Features]) -> int:
        known = _rows_by_photo(earlier)
        return sum(image.sha256 not in known for image in self.extracted(label))

    def _why(self, step: Step, earlier: list[Features], new: int) -> str:
        if self.store.folder_of(step).is_dir():
            return "its files are damaged"
        if step.kind == "extract" and "parts" in step.inputs:
            return "its encoders' features are to be joined"
        subject, count = next(iter(step.inputs)), ""
        if step.kind == "extract":
            count = f"{new:,} of {len(self.extracted(step.label)):,} photos are to be extracted"
            if earlier:
                return count
        alike = [
            _differences(_flat(found.step.inputs), _flat(step.inputs))
            for found in self.store.finished(step.kind)
            if found.step.inputs.get(subject) == step.inputs[subject]
        ]
        why = some_of(min(alike, key=len), 4) if alike else "it is new"
        return f"{why}; {count}" if count else why


def _rows_by_photo(files: list[Features]) -> dict[str, str]:
    return {photo: one.rows[i] for one in reversed(files) for i, photo in one.photos.items()}


def _could_be(record: Mapping[str, Any], sign: Mapping[str, Any]) -> bool:
    """For a file of release 0.1, which has a record and no key."""
    made = {**record, **(record.get("preprocessing") or {})}
    keys = ["encoder", "grid", "resize", *["size"] * (sign.get("size") != "auto")]
    return (
        all(made.get(key) == sign.get(key) for key in keys)
        and sign["precision"].startswith(str(made.get("precision")))
        and (made["weights"] == "random") == (sign["weights"] == "random")
    )


def _flat(inputs: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in inputs.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, prefix if key == "own" else f"{prefix}{key}.")
        else:
            flat[prefix + key] = list(value) if isinstance(value, tuple) else value
    return flat


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"other {key}"
        if re.fullmatch("[0-9a-f]{32,}", str(value))
        else f"{key} is {value} (was {old.get(key)})"
        for key, value in new.items()
        if old.get(key) != value
    ]
