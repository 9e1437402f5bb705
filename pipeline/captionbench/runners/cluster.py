"""A Dask client: of the user's running cluster, or of one on this machine."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import dask
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Scheduler, SpecCluster

from captionbench.core.errors import UserError
from captionbench.runners.jobs import Workers

# Whoever reaches a Dask port can run code, so nothing of ours listens beyond this machine.
LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
CORES_PER_CPU_WORKER = 4
LOCAL_CONFIG = {
    # By default, Dask gives every worker one thread for matrix products.
    "distributed.nanny.pre-spawn-environ": {},
    # These watch for a dashboard that is off. Each wake-up stalls all threads of a matrix product.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextmanager
def connected(workers: Workers, device: str) -> Iterator[Client]:
    """`device` is `runtime.device`."""
    if workers.scheduler is not None:
        with _connect(workers.scheduler) as client:
            yield client
        return
    environments = worker_environments(_gpu_count(device), workers.count, CPU_COUNT, os.environ)
    options = {**LOOPBACK, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
    nannies = {
        number: {"cls": Nanny, "options": {**options, "env": environment}}
        for number, environment in enumerate(environments)
    }
    scheduler = {"cls": Scheduler, "options": {**LOOPBACK, "port": 0}}
    with (
        dask.config.set(LOCAL_CONFIG),
        SpecCluster(nannies, scheduler, silence_logs=logging.ERROR) as cluster,
        Client(cluster) as client,
    ):
        yield client


def worker_environments(
    gpus: int, count: int | None, cores: int, environment: Mapping[str, str]
) -> list[dict[str, str]]:
    """Each worker sees one of the visible GPUs, in turn, and has its share of the cores."""
    count = count or gpus or max(1, cores // CORES_PER_CPU_WORKER)
    threads = {"OMP_NUM_THREADS": environment.get("OMP_NUM_THREADS", str(max(1, cores // count)))}
    if not gpus:
        return [threads] * count
    visible = environment.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else list(map(str, range(gpus)))
    return [{**threads, "CUDA_VISIBLE_DEVICES": names[n % gpus].strip()} for n in range(count)]


def _gpu_count(device: str) -> int:
    if device not in ("auto", "cuda"):
        return 0
    import torch

    from captionbench.core.hardware import pick_device

    return torch.cuda.device_count() if pick_device(device).type == "cuda" else 0


def _connect(scheduler: str) -> Client:
    file = Path(scheduler).expanduser()
    if not file.is_file() and ":" not in scheduler:
        raise UserError(
            f"--scheduler {scheduler} is neither a file nor an address. Give a Dask scheduler's "
            "file, or an address such as tcp://HOST:8786."
        )
    try:
        return Client(scheduler_file=str(file)) if file.is_file() else Client(scheduler)
    except (OSError, ValueError, KeyError) as error:
        raise UserError(
            f"--scheduler {scheduler} leads to no Dask scheduler ({error}). Check that it runs."
        ) from error
