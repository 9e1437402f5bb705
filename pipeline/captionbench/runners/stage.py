"""One stage of the plan, as DVC starts it."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from captionbench.core.errors import exit_on_user_error
from captionbench.core.process import tune_process
from captionbench.runners.stage_server import Work, run_in_server

_FOR_ONE = re.compile(r"--glob|--interactive|-i|.*(train|finetune)@.*|.*/models/.*")
_FORCE = re.compile(r"--force(-downstream)?|-[iPpRsqv]*f[iPpRsqv]*")


def main(checkout: Path, home: Path, arguments: Sequence[str]) -> None:
    """`arguments` are the stage's name, and options such as `--seed 0`."""
    dvc = _dvc_process()
    start = partial(_ready_for_stages, checkout, home, _force_token(dvc), _asks_for_one(dvc))
    with exit_on_user_error():
        status = run_in_server(dvc, checkout, start, arguments) if dvc else None
    if status is None:
        with start() as work:
            work(arguments)
    elif status:
        sys.exit(status)


@contextmanager
def _ready_for_stages(
    checkout: Path, home: Path, force_token: str | None, is_one_asked_for: bool
) -> Iterator[Work]:
    tune_process()
    # Here, so that a stage that only hands its work over starts quickly.
    from captionbench.experiment.layout import Layout
    from captionbench.runners.stage_work import Stages

    with Stages(Layout(checkout, home), force_token, is_one_asked_for) as stages:
        yield stages.run


def _dvc_process() -> psutil.Process | None:
    with suppress(psutil.Error):
        for parent in psutil.Process().parents()[:4]:  # past a shell, and a Python that lacked us
            if any(Path(word).stem == "dvc" for word in parent.cmdline()[:4]):
                return parent
    return None


def _asks_for_one(dvc: psutil.Process | None) -> bool:
    """Whether DVC may run a training stage without the others of its encoder."""
    return not dvc or any(map(_FOR_ONE.fullmatch, dvc.cmdline()))


def _force_token(dvc: psutil.Process | None) -> str | None:
    """DVC does not tell a stage that it is forced, so only its command line shows that."""
    if dvc and any(map(_FORCE.fullmatch, dvc.cmdline())):
        return f"{dvc.pid} {dvc.create_time():.0f}"
    return None
