"""One job's process, as a Dask worker starts it. It fills the store, and touches no output."""

import os
import sys
from pathlib import Path

from captionbench.captioning.members import Member
from captionbench.core.errors import exit_on_user_error
from captionbench.core.process import start_as_worker_of
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import read_yaml
from captionbench.experiment.plan import PlannedModel, planned
from captionbench.runners.jobs import WORKER_PID


def main(params_file: str, home: str, stage: str, *of: str) -> None:
    start_as_worker_of(int(os.environ[WORKER_PID]))
    layout = Layout(Path(home), Path(home))
    with exit_on_user_error(), planned(read_yaml(Path(params_file)), layout) as plan:
        tasks = plan.tasks
        if stage != "extract":  # whose seed may be a further one
            encoder, decoder, seed = of
            tasks = PlannedModel(plan, Member(encoder, decoder, int(seed)), Path()).tasks
        next(task for task in tasks if task.stage == stage and task.arguments == of).do()


if __name__ == "__main__":
    main(*sys.argv[1:])
