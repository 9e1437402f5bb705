"""`captionbench spread`: `dvc repro`, with extraction and training on many workers."""

from pathlib import Path
from typing import Annotated

import typer

from captionbench.core.errors import exit_on_user_error

WorkerCount = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", help="Local workers. Default: one per GPU or 4 cores."),
]
SchedulerAddress = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="FILE|ADDRESS", help="Use a running Dask cluster that has TLS."
    ),
]


def spread(worker_count: WorkerCount = None, scheduler: SchedulerAddress = None) -> None:
    """Run the pipeline with extraction and training spread over GPUs or a Dask cluster."""
    from captionbench.experiment.layout import Layout, find_project
    from captionbench.experiment.params import read_yaml
    from captionbench.runners.jobs import Workers

    with exit_on_user_error():
        workers = Workers(worker_count, scheduler)
        from captionbench.runners.spreading import reproduce, work_ahead

        root = find_project(Path.cwd())
        work_ahead(read_yaml(root / "params.yaml"), Layout(root, root), workers)
        reproduce(root)
