"""Extract and train on Dask's workers, so that the run that follows finds it all in the store."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dask.system import CPU_COUNT
from distributed import Client, Future, as_completed

from captionbench.core.errors import UserError, warn
from captionbench.core.progress import progress_bar
from captionbench.core.runtime import AUTO_PRECISION
from captionbench.core.storage import content_digest, write_json
from captionbench.experiment.follow_up import FollowUp
from captionbench.experiment.forecast import pending
from captionbench.experiment.layout import Layout
from captionbench.experiment.plan import Plan, Task, planned
from captionbench.experiment.steps.base import PlanStep
from captionbench.experiment.store.restoring import restore
from captionbench.experiment.workbench import Workbench
from captionbench.runners.cluster import connected
from captionbench.runners.jobs import Job, Workers, run_job

SPREAD = ("extract", "train", "finetune")
ASK_PRECISION = """
import sys
from captionbench.core.hardware import pick_device, pick_precision
print(pick_precision(pick_device(sys.argv[1])))
"""


def work_ahead(values: Mapping[str, Any], layout: Layout, workers: Workers) -> None:
    """For the rest of this process and its children, `auto` is the precision of the workers."""
    with ExitStack() as stack:
        plan = stack.enter_context(planned(values, layout))
        device, client = plan.params.runtime.device, None
        if device.startswith("cuda:"):
            raise UserError(
                f"runtime.device is {device}, which would put every worker on one GPU. Set it to "
                "auto, and choose the GPUs with CUDA_VISIBLE_DEVICES."
            )
        if workers.scheduler is not None:
            client = stack.enter_context(connected(workers, device))
            _agree_on_precision(plan, client)
        for tasks in chain([plan.tasks], FollowUp(plan).rounds()):
            if not (jobs := _jobs(plan, tasks, values)):
                continue
            if workers.scheduler is None and "OMP_NUM_THREADS" not in os.environ:
                jobs = with_idle_cores(jobs, CPU_COUNT)
            client = client or stack.enter_context(connected(workers, device))
            _run_all(client, jobs)


def _run_all(client: Client, jobs: Sequence[Job]) -> None:
    count, logs = len(client.nthreads()), jobs[0].log.parent
    waiting = "" if count else " Waiting for the cluster to start some."
    print(f"{len(jobs)} job(s) on {count} worker(s), with logs in {logs}.{waiting}", flush=True)
    variables = {name: os.environ[name] for name in [AUTO_PRECISION] if name in os.environ}
    if problems := run_jobs(client, jobs, variables):
        raise UserError(
            "Some jobs failed. The finished ones are kept, and the same command goes on from "
            "them.\n" + "\n".join(f"- {problem}" for problem in problems)
        )


def reproduce(root: Path) -> None:
    """`dvc repro`, in this Python's environment."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    # With -P, no file of the user's in that folder is taken for one of DVC's modules.
    command = [sys.executable, "-P", "-m", "dvc", "repro"]
    if subprocess.run(command, cwd=root, env={**os.environ, "PATH": path}).returncode != 0:
        raise UserError(
            "The run stopped; the cause is above. Its finished stages are kept, and the same "
            "command goes on from them."
        )


def _jobs(plan: Plan, among: Sequence[Task], values: Mapping[str, Any]) -> list[Job]:
    layout, jobs, makers = plan.bench.layout, [], dict[PlanStep, str]()
    # A copy, so that an edit of params.yaml does not reach the jobs that have yet to start.
    params_file = layout.work / "logs" / f"params-{content_digest(values)[:16]}.json"
    write_json(params_file, values)
    command = ("-P", "-m", "captionbench.runners.worker", str(params_file), str(layout.home))
    restore(plan.bench)
    with pending(plan, among) as tasks:
        for task, steps in tasks.items():
            if task.stage in SPREAD and steps:
                name = f"{task.stage}@{'-'.join(task.arguments)}"
                after = {makers[n]: None for step in steps for n in step.needs() if n in makers}
                arguments = (*command, task.stage, *task.arguments)
                log = params_file.with_name(f"{quote(name, safe='@')}.log")
                jobs.append(Job(name, layout.home, arguments, tuple(after), log))
                makers |= dict.fromkeys(steps, name)
    return jobs


def _agree_on_precision(plan: Plan, client: Client) -> None:
    """A key holds what `auto` chose, which may differ between a cluster and this machine."""
    params = plan.params
    asked: list[str] = [row.train.precision for row in params.decoders.values()]
    asked += (n.extract.precision for row in params.encoders.values() for n in row.networks)
    if "auto" not in asked or AUTO_PRECISION in os.environ:
        return
    if not client.nthreads():
        print("Waiting for the cluster to start a worker.", flush=True)
    theirs = client.submit(_native_precision, params.runtime.device, pure=False).result()
    if theirs != (ours := Workbench(plan.bench.layout, params.runtime).precision("auto")):
        warn(
            f"`auto` is {theirs} on the workers and {ours} here, so a plain `dvc repro` here would "
            f"repeat their work. To keep it, set extract.precision and train.precision to "
            f"{theirs}."
        )
    os.environ[AUTO_PRECISION] = theirs


def _native_precision(device: str) -> str:
    """In a process of its own, which leaves nothing on the worker's GPU."""
    command = [sys.executable, "-P", "-c", ASK_PRECISION, device]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode != 0:
        raise UserError(f"A worker cannot run captionbench: {answer.stderr.strip()[-300:]}")
    return answer.stdout.split()[-1]


def with_idle_cores(jobs: Sequence[Job], cores: int) -> list[Job]:
    """A first job that all the others wait for, such as a lone extraction, gets every core."""
    first, *others = jobs
    if others and all(job.after for job in others):
        return [replace(first, threads=cores), *others]
    return list(jobs)


def run_jobs(client: Client, jobs: Sequence[Job], variables: Mapping[str, str]) -> list[str]:
    """What went wrong, if anything. A failure does not stop the jobs that do not wait for it."""
    futures: dict[str, Future] = {}
    for place, job in enumerate(jobs):
        earlier = [futures[name] for name in job.after]
        futures[job.name] = client.submit(
            run_job, job, variables, *earlier, pure=False, priority=-place
        )
    names = {future.key: name for name, future in futures.items()}
    problems = []
    with progress_bar("spread", len(jobs), "job") as bar:
        for future in as_completed(futures.values()):
            try:
                future.result()
            except UserError as error:
                problems.append(str(error))
            except Exception as error:  # a lost scheduler, a worker without captionbench, ...
                problems.append(f"{names[future.key]}: {error!r}")
            bar.update()
    return list(dict.fromkeys(problems))  # a job inherits the error of the one that it waits for
