"""What a run would do, why, and at what cost, without doing it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from captionbench.core.disk import size_text
from captionbench.core.errors import some_of
from captionbench.core.progress import duration, progress_bar
from captionbench.core.settings import dotted
from captionbench.experiment.follow_up import FollowUp
from captionbench.experiment.plan import Plan, Task, steps_by_task
from captionbench.experiment.steps.base import Counts, NotMadeError, PlanStep
from captionbench.experiment.store.restoring import restore

STAGES = ("extract", "train", "finetune", "score", "ensemble", "outside", "follow_up")
SECONDS_TO_START = 2.0  # of a DVC stage; not measured


@contextmanager
def pending(plan: Plan, among: Sequence[Task] = ()) -> Iterator[dict[Task, list[PlanStep]]]:
    """The tasks that the user is told of and that have work, with the steps that each would make.

    They are the plan's, or those `among` some others. Within the block nothing is made. The data
    is read before it, and kept in the store.
    """
    plan.prepare.data  # noqa: B018
    found: dict[Task, list[PlanStep]] = {}
    counted: set[PlanStep] = set()

    def undone(steps: Sequence[PlanStep], own: Sequence[PlanStep]) -> Iterator[PlanStep]:
        for step in steps:
            if step in own and step not in counted and not step.is_done():
                counted.add(step)
                yield step
                yield from undone(list(step.needs()), own)

    with plan.bench.only_looking():
        by_name: dict[tuple[str, str], Task] = {}
        for task, own in steps_by_task(among or plan.tasks).items():
            if task.name and task.is_needed() and not all(step.is_done() for step in task.steps):
                first = by_name.setdefault((task.stage, task.name), task)
                found.setdefault(first, []).extend(undone(task.steps, own))
        yield found


def counts_of(plan: Plan) -> Counts:
    return plan.prepare.folds[0].data.counts(plan.params.score.split)


def schedule_of(plan: Plan, with_bar: bool = False) -> list[dict[str, Any]]:
    """Each pending task's `stage`, `name`, `why`, `seconds` and `bytes`. No output changes."""
    restore(plan.bench)
    with pending(plan, [*plan.tasks, *_known_follow_up(plan)]) as tasks:
        steps: list[dict[str, Any]] = []
        is_shown = with_bar and bool(tasks)
        with progress_bar("time a trial of each step", len(tasks), "step", 0, is_shown) as bar:
            for task in sorted(tasks, key=lambda task: STAGES.index(task.stage)):
                named = {"stage": task.stage, "name": task.name, "why": _why(task)}
                steps.append(named | _cost(plan, tasks[task]))
                bar.update()
        return steps


def _known_follow_up(plan: Plan) -> list[Task]:
    """As far as the scores in the store decide it."""
    plan.prepare.data  # noqa: B018
    follow_up, known = FollowUp(plan), list[Task]()
    with plan.bench.only_looking():
        try:
            known.extend(follow_up.tasks())
        except NotMadeError:
            if follow_up.may_train:
                print("More training may follow: further seeds, or a model of all the photos.")
    return known


def schedule_text(tasks: Sequence[Mapping[str, Any]]) -> str:
    if not tasks:
        return "Nothing would run: all is in the store."
    width = max(len(task["name"]) for task in tasks)
    lines = [
        f"{task['stage']:<10}{task['name']:<{width}}  {duration(task['seconds']) or '?':>7}  "
        f"{'?' if task['bytes'] is None else size_text(task['bytes']):>9}  {task['why']}"
        for task in tasks
    ]
    seconds, size = (sum(task[key] or 0 for task in tasks) for key in ("seconds", "bytes"))
    total = f"{duration(seconds)} and {size_text(size)} of disk"
    if unknown := sum(task["seconds"] is None for task in tasks):
        total += f", without the {unknown} whose network could not be timed"
    return "\n".join([*lines, f"\n{len(tasks)} step(s) would run, in about {total}."])


def _cost(plan: Plan, steps: Sequence[PlanStep]) -> dict[str, float | None]:
    import torch

    try:
        with torch.random.fork_rng(devices=[]):
            seconds = SECONDS_TO_START + sum(step.seconds() for step in steps)
            size = sum(step.size(counts_of(plan)) for step in steps)
    except Exception:  # as of a plug-in, or of a hub that cannot be reached; the step will say
        return {"seconds": None, "bytes": None}
    return {"seconds": round(seconds, 1), "bytes": round(size)}


def _why(task: Task) -> str:
    step = next(step for step in task.steps if not step.is_done())
    try:
        key, store = step.key(), step.bench.store
    except NotMadeError as first:
        return f"it follows {first.step.kind} {first.step.label}"
    if store.folder_of(key).is_dir():
        return "its files are damaged"
    subject = next(iter(key.inputs))
    stored = (found.key.inputs for found in store.finished(key.kind))
    alike = [inputs for inputs in stored if inputs.get(subject) == key.inputs[subject]]
    changes = [
        _differences(_flat(inputs), _flat(key.inputs))
        for inputs in alike
        if f"{key.kind} version" in inputs
    ]
    if changes:
        return step.reason(some_of(min(changes, key=len), 4))
    return step.reason("an earlier release made it" if alike else "it is new")


def _flat(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """By the keys that the user knows, and as they are stored."""
    stored = json.loads(json.dumps(inputs))
    return {key.replace(".own.", "."): value for key, value in dotted(stored).items()}


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"other {key}"
        if re.fullmatch("[0-9a-f]{32,}", str(value))
        else f"{key} is {value} (was {old.get(key)})"
        for key, value in new.items()
        if old.get(key) != value
    ]
