"""One step as a worker runs it, and which workers there are."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from captionbench.core.errors import UserError
from captionbench.core.installation import extra_command

LOG_LINES_SHOWN = 6
# A job's parent need not be its worker: on Windows, an environment's python.exe is a launcher.
WORKER_PID = "CAPTIONBENCH_WORKER_PID"


@dataclass(frozen=True)
class Workers:
    """`scheduler` is the address or scheduler file of a running cluster; else one is started."""

    count: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if importlib.util.find_spec("distributed") is None:
            raise UserError(f"Spreading needs the extra [dask]. Run `{extra_command('dask')}`.")
        if self.count is not None and self.scheduler is not None:
            raise UserError("A running cluster has its own workers. Give --workers or --scheduler.")
        if self.count is not None and self.count < 1:
            raise UserError(f"--workers is {self.count}. Give 1 or more.")


@dataclass(frozen=True)
class Job:
    """`arguments` are Python's, and `after` names the jobs whose outputs this one reads."""

    name: str
    folder: Path
    arguments: tuple[str, ...]
    after: tuple[str, ...]
    log: Path
    threads: int | None = None  # none: its worker's


def run_job(job: Job, variables: Mapping[str, str], *earlier: None) -> None:
    """`earlier` stands for the jobs that Dask must finish first.

    A process of its own gives back all of a GPU's memory.
    """
    if not job.folder.is_dir():
        raise UserError(
            f"A worker cannot see {job.folder}. Put the project on a disk that all workers share, "
            "under the same path."
        )
    threads = {"OMP_NUM_THREADS": str(job.threads)} if job.threads else {}
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with job.log.open("wb") as log:
        status = subprocess.call(
            [sys.executable, *job.arguments],
            cwd=job.folder,
            env={**os.environ, **variables, **threads, WORKER_PID: str(os.getpid())},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
        )
    if status != 0:
        lines = job.log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        last_lines = "".join(f"\n    {line}" for line in lines[-LOG_LINES_SHOWN:])
        raise UserError(f"{job.name} ended with status {status}. From {job.log}:{last_lines}")
