"""One stage of the plan, as DVC starts it."""

import atexit
import gc
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from captionbench.core.errors import exit_on_user_error, warn
from captionbench.core.runtime import reuse_freed_memory
from captionbench.runners.resident import Work, run_in_resident

if TYPE_CHECKING:
    from captionbench.experiment.layout import Layout
    from captionbench.experiment.scoring import Scorers

_FORCE = re.compile(r"--force(-downstream)?|-[iPpRsqv]*f[iPpRsqv]*")


def main(checkout: Path, home: Path, arguments: Sequence[str]) -> None:
    """`arguments` are the stage's name, and options such as `--seed 0`."""
    dvc = _dvc_process()
    start = partial(_ready_for_stages, checkout, home, _force_token(dvc))
    with exit_on_user_error():
        status = run_in_resident(dvc, checkout, start, arguments) if dvc else None
    if status is None:
        with start() as work:
            work(arguments)
    elif status:
        sys.exit(status)


@contextmanager
def _ready_for_stages(checkout: Path, home: Path, force_token: str | None) -> Iterator[Work]:
    tune_process()
    # Here and below, so that a stage that only hands its work over starts quickly.
    from captionbench.experiment.layout import Layout
    from captionbench.experiment.scoring import Scorers

    with Scorers() as scorers:
        yield partial(_run, Layout(checkout, home), force_token, scorers)


def _run(
    layout: "Layout", force_token: str | None, scorers: "Scorers", arguments: Sequence[str]
) -> None:
    from captionbench.experiment.adoption import adopt
    from captionbench.experiment.params import read_yaml
    from captionbench.experiment.places import check_for_dvc
    from captionbench.experiment.plan import planned
    from captionbench.experiment.schedule import Countdown
    from captionbench.experiment.scoring import Scoring
    from captionbench.experiment.stages import KINDS, Stages
    from captionbench.experiment.store import Force
    from captionbench.runners.template import is_outdated, note_python, update_command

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
            # DVC may have pulled an input since the preflight, or taken it from its run cache.
            plan.store.before_any_work = partial(adopt, plan)
            plan.store.on_work = Countdown(plan)
            tables = getattr(Stages(plan, scoring, side), stage)(**options)
            if stage == "report":
                adopt(plan)  # now, in place of at the next run, so that no file stays on disk twice
                _show(tables, layout)


def tune_process() -> None:
    """For a process that is ours alone."""
    # Importing torch and timm makes a million lasting objects. Searching them for garbage, while
    # they load and again at the exit, takes a third of a stage's start.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    reuse_freed_memory()


def _dvc_process() -> psutil.Process | None:
    with suppress(psutil.Error):
        for parent in psutil.Process().parents()[:4]:  # past a shell, and a Python that lacked us
            if any(Path(word).stem == "dvc" for word in parent.cmdline()[:4]):
                return parent
    return None


def _force_token(dvc: psutil.Process | None) -> str | None:
    """DVC does not tell a stage that it is forced, so only its command line shows that."""
    if dvc and any(map(_FORCE.fullmatch, dvc.cmdline())):
        return f"{dvc.pid} {dvc.create_time():.0f}"
    return None


def _show(tables: str, layout: "Layout") -> None:
    from captionbench.reporting.provenance import baseline_warning

    if warning := baseline_warning(layout.metrics / "provenance.json", layout.home):
        warn(warning)
    if not os.environ.get("CAPTIONBENCH_NO_TABLE"):  # `make run` prints it last, run or not
        print(f"\n{tables}\nThe page to look at is metrics/report.html.")
