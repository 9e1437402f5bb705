"""Hand the pending jobs to Dask, which starts each when those before it are done."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dask.system import CPU_COUNT
from distributed import Client, Future, as_completed

from captionbench.core.errors import UserError
from captionbench.core.progress import progress_bar
from captionbench.project.folders import ProjectFolders
from captionbench.runners.cluster import connected
from captionbench.runners.dvc_project import DvcProject
from captionbench.runners.jobs import Job, Workers, run_job
from captionbench.spreading.pending import pending_jobs


def work_ahead(project: DvcProject, workers: Workers, device: str) -> None:
    """Fill the work folders, so that the next `dvc repro` only has to move their files."""
    if device.startswith("cuda:"):
        raise UserError(
            f"runtime.device is {device}, which would put every worker on one GPU. Set it to auto, "
            "and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    project.reproduce("prepare")
    logs = ProjectFolders(project.home).work / "logs"
    jobs = pending_jobs(project.root, logs)
    if not jobs:
        return
    if workers.scheduler is None and "OMP_NUM_THREADS" not in os.environ:
        jobs = with_idle_cores(jobs, CPU_COUNT)
    with connected(workers, device) as client:
        count = len(client.nthreads())
        waiting = "" if count else " Waiting for the cluster to start some."
        print(f"{len(jobs)} job(s) on {count} worker(s), with logs in {logs}.{waiting}", flush=True)
        problems = run_jobs(client, jobs, project.variables)
    if problems:
        raise UserError(
            "Some jobs failed. The finished ones are kept, and the same command goes on from "
            "them.\n" + "\n".join(f"- {problem}" for problem in problems)
        )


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
        # In the order listed: a self-critical job that starts beside its first phase only waits.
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
