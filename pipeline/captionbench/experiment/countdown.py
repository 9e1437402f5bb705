"""Tell a long run's user how much is left, by the rates of the tasks that it has finished."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from time import monotonic
from typing import Any

from captionbench.core.disk import lack_of_room
from captionbench.core.errors import warn
from captionbench.core.progress import duration
from captionbench.core.storage import content_digest, read_json_if_whole, write_json
from captionbench.experiment.forecast import counts_of, pending
from captionbench.experiment.parallel_training import trainings_beside
from captionbench.experiment.plan import Plan, Task

LONG_SECONDS = 120


@dataclass
class Progress:
    """Each task has a `stage`, `name`, `decoder` and `amount`, and once done its `seconds`."""

    run: str
    left: list[dict[str, Any]]
    done: list[dict[str, Any]] = field(default_factory=list)

    def seconds_for(self, task: dict[str, Any]) -> float | None:
        """By the tasks of its stage, and by those of its decoder if there were any."""
        if not task["amount"]:
            return 0
        alike = [one for one in self.done if one["stage"] == task["stage"] and one["amount"]]
        alike = [one for one in alike if one["decoder"] == task["decoder"]] or alike
        if not alike:
            return None
        return task["amount"] * sum(t["seconds"] for t in alike) / sum(t["amount"] for t in alike)

    def line(self, task: Task) -> str:
        """Empty while the run is not known to be long."""
        times = list(map(self.seconds_for, self.left))
        left = sum(filter(None, times))
        if left + sum(one["seconds"] for one in self.done) < LONG_SECONDS:
            return ""
        count = f"Step {len(self.done) + 1} of {len(self.done) + len(self.left)}"
        line = f"{count}: {task.stage} {task.name}."
        if not left:
            return line
        unknown = f", and {times.count(None)} step(s) of unknown length" if None in times else ""
        return f"{line} About {duration(left)} of the whole run is left{unknown}."


class Countdown:
    """Its progress is kept in a file, since DVC may start a process for each stage."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._file = plan, plan.bench.layout.work / "countdown.json"
        self._started: tuple[Progress, dict[str, Any], float] | None = None

    @contextmanager
    def at(self, task: Task) -> Iterator[None]:
        """The task is done within the block. It is counted only if it has any work."""
        bench, start = self._plan.bench, partial(self._start, task)
        if task.name and task in self._plan.tasks and not bench.store.force:
            bench.before_work.append(start)
        had_scorer = self._plan.yardstick.has_scorer
        yield
        if start in bench.before_work:
            bench.before_work.remove(start)
        if self._started:
            (progress, own, started), self._started = self._started, None
            finished = [*filter(None, (_find(t, progress.left) for t in self._along(task))), own]
            # The start of the metrics takes long, and says nothing of the later tasks.
            unlike = {} if had_scorer == self._plan.yardstick.has_scorer else {"amount": 0}
            seconds = (monotonic() - started) / len(finished)
            progress.left = [one for one in progress.left if one not in finished]
            progress.done += ({**one, **unlike, "seconds": seconds} for one in finished)
            write_json(self._file, asdict(progress))

    def _along(self, task: Task) -> list[Task]:
        """Those that may have been done at the same time."""
        others = (t for t in trainings_beside(self._plan, task) if t is not task)
        with self._plan.bench.only_looking():
            return [t for t in others if all(step.is_done() for step in t.steps)]

    def _start(self, task: Task) -> None:
        run = content_digest([repr(self._plan.params), self._plan.prepare.key().digest])
        stored = read_json_if_whole(self._file)
        progress = Progress(**stored) if stored else Progress("", [])
        goes_on = progress.left and _find(task, progress.done[-1:])  # with another of its files
        if progress.run != run or not (goes_on or _find(task, progress.left)):
            progress = Progress(run, self._foreseen())
        if own := _find(task, progress.left):
            if line := progress.line(task):
                print(line, flush=True)
            self._started = progress, own, monotonic()

    def _foreseen(self) -> list[dict[str, Any]]:
        with pending(self._plan) as tasks:
            counts, root = counts_of(self._plan), self._plan.bench.store.root
            needed = sum(step.listed_size(counts) for own in tasks.values() for step in own)
            remedy = "Free some, or lower data.limit or extract.grid."
            if problem := lack_of_room("This run", needed, root, remedy):
                warn(problem)
            return [
                {
                    "stage": task.stage,
                    "name": task.name,
                    "decoder": getattr(task.subject, "decoder", None),
                    "amount": sum(step.amount() for step in steps),
                }
                for task, steps in tasks.items()
                if steps
            ]


def _find(task: Task, noted: list[dict[str, Any]]) -> dict[str, Any] | None:
    return next((t for t in noted if (t["stage"], t["name"]) == (task.stage, task.name)), None)
