"""One job's process, as a Dask worker starts it. It fills the store, and touches no output."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from captionbench.captioning.members import Member
from captionbench.core.errors import exit_on_user_error
from captionbench.core.runtime import tune_process
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import read_yaml
from captionbench.experiment.plan import PlannedModel, planned
from captionbench.runners.jobs import WORKER_PID
from captionbench.runners.stage_server import is_running


def main(params_file: str, home: str, stage: str, *of: str) -> None:
    threading.Thread(target=_exit_with_the_worker, daemon=True).start()
    tune_process()
    layout = Layout(Path(home), Path(home))
    with exit_on_user_error(), planned(read_yaml(Path(params_file)), layout) as plan:
        tasks = plan.tasks
        if stage != "extract":  # whose seed may be a further one
            encoder, decoder, seed = of
            tasks = PlannedModel(plan, Member(encoder, decoder, int(seed)), Path()).tasks
        next(task for task in tasks if task.stage == stage and task.arguments == of).do()


def _exit_with_the_worker() -> None:
    """Once it is gone, another worker is given the same job.

    It does not wait on a pipe: on Windows, importing numpy hangs while a thread reads stdin.
    """
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(int(os.environ[WORKER_PID]))
        while is_running(worker):
            time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
