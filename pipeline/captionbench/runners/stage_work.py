"""What a stage does. A process that only hands its stage over never imports this."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from captionbench.core.errors import exit_on_user_error, warn
from captionbench.experiment.adoption import adopt
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import read_yaml
from captionbench.experiment.places import check_for_dvc
from captionbench.experiment.plan import planned
from captionbench.experiment.schedule import Countdown
from captionbench.experiment.scoring import Scorers, Scoring
from captionbench.experiment.stages import KINDS, Stages, check_outputs
from captionbench.experiment.store import Force
from captionbench.experiment.store_users import StoreUser
from captionbench.reporting.provenance import baseline_warning
from captionbench.runners.template import is_outdated, note_python, update_command


def run_stage(
    layout: Layout, force_token: str | None, scorers: Scorers, arguments: Sequence[str]
) -> None:
    """`scorers` stay open until the last stage of this process has ended."""
    stage, *words = arguments
    options: dict[str, Any] = {k[2:]: v for k, v in zip(words[::2], words[1::2], strict=True)}
    if "seed" in options:
        options["seed"] = int(options["seed"])
    side = next((side for side in layout.sides if side.resolve() == Path.cwd().resolve()), None)
    force = Force(force_token, KINDS[stage]) if force_token else None
    with exit_on_user_error():
        if stage == "preflight":
            note_python(layout.home)
            if is_outdated(layout.home):
                warn(
                    "dvc.yaml, stages/ and studies/ are of another release than the captionbench "
                    f"that is installed. To update them, run `{update_command(layout.home)}`."
                )
        values = read_yaml(layout.root / "params.yaml")
        with (
            planned(values, layout, force, checked=stage != "preflight") as plan,
            Scoring(plan, scorers) as scoring,
        ):
            check_for_dvc([*plan.params.encoders, *plan.params.decoders])
            if stage == "preflight":  # so that no cleaning starts between two stages
                scorers.enter_context(StoreUser(plan.store.root, layout.home).running())
            if side is None:  # DVC leaves these stages' outputs to us, and may run one alone.
                check_outputs(plan)
            # DVC may have pulled an input since the preflight, or taken it from its run cache.
            plan.store.before_any_work = partial(adopt, plan)
            plan.store.on_work = Countdown(plan)
            tables = getattr(Stages(plan, scoring, layout, side), stage)(**options)
            if stage == "report":
                adopt(plan)  # now, in place of at the next run, so that no file stays on disk twice
                _show(tables, layout)


def _show(tables: str, layout: Layout) -> None:
    if warning := baseline_warning(layout.metrics / "provenance.json", layout.home):
        warn(warning)
    if not os.environ.get("CAPTIONBENCH_NO_TABLE"):  # `make run` prints it last, run or not
        print(f"\n{tables}\nThe page to look at is metrics/report.html.")
