"""What a step is: the inputs that make its key, its work, and the cost of that work.

Asking for a step's `output` makes whatever the store lacks of it, and of the steps that it reads.
Its work imports torch and the like only when it starts, so that stored work costs no such import.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from captionbench.core.errors import UserError
from captionbench.core.storage import read_json_if_whole
from captionbench.experiment.store.keeping import Finished, Key
from captionbench.experiment.workbench import Workbench

Inputs = dict[str, Any]  # anything that JSON can hold
AnyStep = TypeVar("AnyStep", bound="PlanStep")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Counts:
    """The size of the data. All but `photos` are of one fold."""

    photos: int
    training_photos: int
    training_captions: int
    words: int
    scored: int


class NotMadeError(Exception):
    """While the bench is only looking: the answer needs the output of `step`."""

    def __init__(self, step: "PlanStep") -> None:
        self.step = step


def remembered(method: Callable[[AnyStep], Value]) -> Callable[[AnyStep], Value]:
    """For an answer that comes of outputs, which the bench must be able to forget."""

    @wraps(method)
    def once(step: AnyStep) -> Value:
        if (step, method) not in step.bench.remembered:
            answer = method(step)
            step.bench.remembered[step, method] = answer
        return step.bench.remembered[step, method]

    return once


@dataclass(eq=False, repr=False)
class PlanStep(ABC):
    """The steps that it reads are those among its fields. `label` names it in messages."""

    kind: ClassVar[str]  # its folder in the store
    # Raise it when the same inputs would give another output. tests/experiment/test_versions.py
    # fails if that is forgotten.
    version: ClassVar[int] = 1

    bench: Workbench
    label: str

    def read_settings(self) -> Inputs:
        """What it depends on that is known before any work: parameters, files and tools."""
        return {}

    @abstractmethod
    def inputs(self, settings: Inputs) -> Inputs:
        """All that the output depends on. The first item says what it is of."""

    @abstractmethod
    def make(self, folder: Path, progress: Path) -> None:
        """Fill `folder`. `progress` outlasts a stop, for work that can go on from there."""

    def seconds(self) -> float:
        """For `captionbench plan`. It may time a trial of the work."""
        return 0

    def size(self, counts: Counts) -> float:
        """The bytes of its output."""
        return 0

    def listed_size(self, counts: Counts) -> float:
        """Its `size` if that is known without building a network, and else 0."""
        return 0

    def amount(self) -> int:
        """The work that is left, in any unit by which steps of its kind can be compared."""
        return 1

    def reason(self, changes: str) -> str:
        """Why it would run, given how its inputs differ from those of stored work."""
        return changes

    def put(self, place: Path) -> None:
        """Link its output to where users and DVC find it."""
        self.output().link_into(place)

    @property
    def fingerprint(self) -> str:
        """The name of the fingerprint that begins with its settings, if they are slow to read."""
        return ""

    @cached_property
    def settings(self) -> Inputs:
        return self.read_settings()

    @remembered
    def key(self) -> Key:
        if self.fingerprint and self.bench.trusts_fingerprints:
            noted = read_json_if_whole(self.bench.layout.fingerprint(self.fingerprint)) or {}
            for task in noted.get("tasks", ()):
                if self.bench.store.find(key := self._key(task["steps"][0]["settings"])):
                    return key
        return self._key(self.settings)

    @remembered
    def output(self) -> Finished:
        bench = self.bench
        if not bench.store.find(self.key()):
            if bench.is_looking:
                raise NotMadeError(self)
            bench.begin_work()
        return bench.store.get(self.key(), self.make, self.label)

    def is_done(self) -> bool:
        try:
            return self.bench.store.find(self.key()) is not None
        except NotMadeError:
            return False

    def needs(self) -> Iterator["PlanStep"]:
        return _steps_in([getattr(self, field.name) for field in fields(self)])

    def check_unchanged(self, what: str) -> None:
        """Call it once the user's files are read, or the work would get their earlier key."""
        if self.read_settings() != self.settings:
            raise UserError(
                f"{what} changed during the run. Run the same command again once nothing writes "
                "there; it goes on from what was finished."
            )

    def _key(self, settings: Inputs) -> Key:
        return Key(self.kind, {**self.inputs(settings), f"{self.kind} version": self.version})


def _steps_in(value: object) -> Iterator[PlanStep]:
    if isinstance(value, PlanStep):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _steps_in(item)
