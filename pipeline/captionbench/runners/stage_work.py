"""What a stage does. A process that only hands its stage over never imports this."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from captionbench.core.errors import exit_on_user_error, warn
from captionbench.experiment.countdown import Countdown
from captionbench.experiment.follow_up import FollowUp
from captionbench.experiment.label_paths import check_for_dvc
from captionbench.experiment.layout import Layout
from captionbench.experiment.outputs import FOLDERS_BY_STAGE
from captionbench.experiment.parallel_training import train_in_parallel, trainings_beside
from captionbench.experiment.params import read_yaml
from captionbench.experiment.plan import Plan, planned, steps_by_task
from captionbench.experiment.preflight import check_before_work, check_outputs, preflight
from captionbench.experiment.store.keeping import Force
from captionbench.experiment.store.old_keys import MODEL_KINDS
from captionbench.experiment.store.restoring import restore
from captionbench.reporting.provenance import baseline_warning
from captionbench.runners.template import is_outdated, note_python, update_command


class Stages(ExitStack):
    """One plan serves all the stages of this process, and no cleaning starts between two.

    Unless a training stage `is_one_asked_for`, it may do the work of those beside it as well.
    """

    def __init__(self, layout: Layout, force_token: str | None, is_one_asked_for: bool) -> None:
        super().__init__()
        self._layout, self._force_token = layout, force_token
        self._is_one_asked_for = is_one_asked_for
        self._plan: Plan | None = None
        self._values: object = None

    def run(self, arguments: Sequence[str]) -> None:
        """`arguments` are the stage's name, and options such as `--seed 0`."""
        stage, layout, here = arguments[0], self._layout, Path.cwd().resolve()
        side = next((side for side in layout.sides if side.resolve() == here), None)
        with exit_on_user_error():
            if stage == "preflight":
                _check_project(layout.home)
            plan = self._plan_for(stage)
            if stage == "preflight":
                check_before_work(plan)
                preflight(plan, layout)
                return
            if side is None:  # DVC leaves these stages' outputs to us, and may run one alone.
                check_outputs(plan)
            if stage == "report":
                _report(plan)
            else:
                self._run_tasks(plan, stage, tuple(arguments[2::2]), side)

    def _plan_for(self, stage: str) -> Plan:
        values = read_yaml(self._layout.root / "params.yaml")
        if self._plan is None or values != self._values:
            self.close()
            self._plan, self._values = self.enter_context(planned(values, self._layout)), values
            self._plan.bench.trusts_fingerprints = stage != "preflight"
            check_for_dvc([*self._plan.params.encoders, *self._plan.params.decoders])
        bench = self._plan.bench
        # DVC may have pulled an input since the last stage, or taken it from its run cache.
        bench.remembered, bench.before_work = {}, [partial(restore, bench)]
        bench.store.force = None
        return self._plan

    def _run_tasks(self, plan: Plan, stage: str, of: tuple[str, ...], side: Path | None) -> None:
        """`side` is the stage's own folder, since an encoder may be on both."""
        root, countdown = self._layout.root, Countdown(plan)
        own = [t for t in plan.tasks if t.stage == stage and t.arguments[: len(of)] == of]
        if self._force_token:
            steps = steps_by_task(plan.tasks)
            kinds = {step.kind for task in own for step in steps[task]}
            kinds |= {*MODEL_KINDS, "caption", "score"} if stage == "follow_up" else set()
            plan.bench.store.force = Force(self._force_token, {*kinds, "metric"})
        if stage == "follow_up":
            own += FollowUp(plan).tasks()
        for task in own:
            with countdown.at(task):
                only = [task] if self._is_one_asked_for else []
                train_in_parallel(trainings_beside(plan, task), only)
                task.do()
        if stage in FOLDERS_BY_STAGE:
            FOLDERS_BY_STAGE[stage].remove(root)
        for task in own:
            task.put(lambda place: side.joinpath(*place.parts[2:]) if side else root / place)


def _check_project(home: Path) -> None:
    note_python(home)
    if is_outdated(home):
        warn(
            "dvc.yaml, stages/ and studies/ are of another release than the captionbench "
            f"that is installed. To update them, run `{update_command(home)}`."
        )


def _report(plan: Plan) -> None:
    from captionbench.experiment.report import write_metrics

    layout = plan.bench.layout
    text = write_metrics(plan, layout.metrics)
    restore(plan.bench)  # now, in place of at the next run, so that no file stays on disk twice
    if warning := baseline_warning(layout.metrics / "provenance.json", layout.home):
        warn(warning)
    if not os.environ.get("CAPTIONBENCH_NO_TABLE"):  # `make run` prints it last, run or not
        print(f"\n{text.for_terminal}\nThe page to look at is metrics/report.html.")
