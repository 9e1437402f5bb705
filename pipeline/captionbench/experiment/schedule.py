"""Pending steps with their estimates: as a table, and as the time left while a run goes on."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from captionbench.core.errors import warn
from captionbench.core.progress import duration
from captionbench.core.storage import content_digest, read_json_if_whole, write_json
from captionbench.experiment.forecast import pending
from captionbench.experiment.plan import Plan
from captionbench.experiment.store import Step

LONG_SECONDS = 120
FEWEST_PHOTOS_IN_ALL_CELLS = 200  # Below it, a run ends about as soon as the measuring would.
STAGES = {"extract": "extract", "train": "train", "self_critical": "train", "finetune": "finetune"}
STAGES |= {"score": "score", "weigh": "ensemble", "outside": "outside"}
Schedule = Sequence[dict[str, Any]]


def schedule_of(plan: Plan) -> list[dict[str, Any]]:
    """Each pending step's `stage`, `name`, `why`, `seconds` and `bytes`."""
    if not (steps := pending(plan)):
        return []
    from captionbench.experiment.estimates import estimates_of

    return [
        {"stage": step.stage, "name": step.name, "why": step.why, **asdict(estimate)}
        for step, estimate in zip(steps, estimates_of(plan, steps), strict=True)
    ]


def schedule_text(steps: Schedule) -> str:
    if not steps:
        return "Nothing would run: all is in the store."
    width = max(len(step["name"]) for step in steps)
    lines = [
        f"{step['stage']:<10}{step['name']:<{width}}  {duration(step['seconds']) or '?':>7}  "
        f"{_size(step['bytes']):>9}  {step['why']}"
        for step in steps
    ]
    total = f"{duration(_total(steps, 'seconds'))} and {_size(_total(steps, 'bytes'))} of disk"
    unknown = sum(step["seconds"] is None for step in steps)
    apart = f", without the {unknown} whose network could not be timed" * bool(unknown)
    return "\n".join([*lines, f"\n{len(steps)} step(s) would run, in about {total}{apart}."])


class Countdown:
    """For `Store.on_work`. What is left is kept in a file, since DVC starts a process a stage."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._file, self._last = plan, plan.layout.work / "schedule.json", ("", "")

    def __call__(self, step: Step) -> None:
        plan, stage = self._plan, STAGES.get(step.kind)
        if not stage or plan.store.forces(step.kind):
            return
        stage = "outside" if step.label in plan.params.outside else stage
        own = ("ensemble" if step.label in plan.params.ensembles else stage, step.label)
        if own == self._last or len(plan.data.images) * len(plan.cells()) < (
            FEWEST_PHOTOS_IN_ALL_CELLS
        ):
            return
        self._last, run = own, content_digest([repr(plan.params), plan.prepare().key])
        state = read_json_if_whole(self._file) or {}
        left = state["left"] if state.get("run") == run else []
        if own not in ((one["stage"], one["name"]) for one in left):
            state = {"run": run, "left": (left := self._start()), "steps": len(left)}
            state["is_long"] = _total(left, "seconds") >= LONG_SECONDS
        if state["is_long"]:
            print(
                f"Step {state['steps'] - len(left) + 1} of {state['steps']}: {' '.join(own)}. "
                f"About {duration(_total(left, 'seconds'))} of the whole run is left.",
                flush=True,
            )
        others = [one for one in left if (one["stage"], one["name"]) != own]
        write_json(self._file, {**state, "left": others})

    def _start(self) -> list[dict[str, Any]]:
        steps = schedule_of(self._plan)
        if _total(steps, "seconds") >= LONG_SECONDS:
            print(f"{schedule_text(steps)}\n", flush=True)
        root = self._plan.store.root
        if _total(steps, "bytes") > (free := shutil.disk_usage(root).free):
            warn(
                f"This run needs about {_size(_total(steps, 'bytes'))} in {root}, and "
                f"{_size(free)} is free. Free some, or lower data.limit or extract.grid."
            )
        return steps


def _total(steps: Schedule, key: str) -> float:
    return sum(step[key] or 0 for step in steps)


def _size(size: float | None) -> str:
    if size is None:
        return "?"
    return f"{size / 1e6:,.1f} MB" if size < 1e9 else f"{size / 1e9:,.1f} GB"
