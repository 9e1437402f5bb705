"""Dask clusters that only their owner can use, and a client of one.

Whoever a Dask port lets in can run code, so each asks for a certificate made for that cluster.
"""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Scheduler, Security, SpecCluster

from captionbench.core.errors import UserError
from captionbench.experiment.layout import find_project, layout_of
from captionbench.runners import without_http
from captionbench.runners.jobs import Workers

ANY_LOCAL_PORT = "127.0.0.1:0"
NO_HTTP = {
    "dashboard": False,
    "dashboard_address": ANY_LOCAL_PORT,
    "preload": [without_http.__name__],
}
CLIENT_KEYS = ("tls_ca_file", "tls_client_cert", "tls_client_key")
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
    security = Security.temporary()
    node = {**NO_HTTP, "host": "127.0.0.1", "protocol": "tls", "security": security}
    options = {**node, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
    nannies = {
        number: {"cls": Nanny, "options": {**options, "env": environment}}
        for number, environment in enumerate(environments)
    }
    scheduler = {"cls": Scheduler, "options": {**node, "port": 0}}
    with (
        # Workers import from their scratch folder, which by default lies in one for all users.
        TemporaryDirectory() as scratch,
        dask.config.set({**LOCAL_CONFIG, "temporary-directory": scratch}),
        SpecCluster(nannies, scheduler, security=security, silence_logs=logging.ERROR) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def private_cluster(
    kind: Callable[..., SpecCluster], **options: Any
) -> Iterator[tuple[SpecCluster, Path]]:
    """A cluster of dask-jobqueue, such as `SLURMCluster`, and the file to give `--scheduler`.

    Its keys lie in the project around the current folder, which the workers can see.
    """
    work = layout_of(find_project(Path.cwd())).work
    work.mkdir(parents=True, exist_ok=True)
    options["scheduler_options"] = {**options.get("scheduler_options", {}), **NO_HTTP}
    options["worker_extra_args"] = [
        *options.get("worker_extra_args", ()),
        *("--no-dashboard", "--dashboard-address", ANY_LOCAL_PORT),
        *("--preload", without_http.__name__),
    ]
    with TemporaryDirectory(prefix="cluster-", dir=work) as folder:  # for its owner alone
        options.setdefault("local_directory", folder)
        with kind(security=_new_keys_in(Path(folder)), **options) as cluster:
            yield cluster, write_scheduler_file(cluster, Path(folder, "scheduler.json"))


def write_scheduler_file(cluster: SpecCluster, file: Path) -> Path:
    """Like Dask's own, but with a client's keys."""
    keys = {name: getattr(cluster.security, name) for name in CLIENT_KEYS}
    return _write_secret(file, json.dumps({"address": cluster.scheduler_address, "keys": keys}))


def _new_keys_in(folder: Path) -> Security:
    """As files, which a job's script can name. The one certificate is its own authority."""
    made = Security.temporary()
    certificate = str(_write_secret(folder / "certificate.pem", made.tls_client_cert))
    key = str(_write_secret(folder / "key.pem", made.tls_client_key))
    files = {"tls_ca_file": certificate}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": certificate, f"tls_{role}_key": key}
    return Security(require_encryption=True, **files)


def _write_secret(file: Path, text: str) -> Path:
    file.touch(mode=0o600, exist_ok=False)
    file.write_text(text, encoding="utf-8")
    return file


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
    """Without keys in the file, those of Dask's own configuration are used."""
    file = Path(scheduler).expanduser()
    if not file.is_file() and ":" not in scheduler:
        raise UserError(
            f"--scheduler {scheduler} is neither a file nor an address. Give a Dask scheduler's "
            "file, or an address such as tls://HOST:8786."
        )
    try:
        content: Any = json.loads(file.read_bytes()) if file.is_file() else {"address": scheduler}
        address, security = str(content["address"]), Security(**content.get("keys", {}))
        _check_tls(address, security)
        return Client(address, security=security)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"--scheduler {scheduler} leads to no Dask scheduler ({error}). Check that it runs, "
            "and that the keys are its own."
        ) from error


def _check_tls(address: str, security: Security) -> None:
    remedy = "Start it as under Slurm in docs/pipeline.md, and give the file that it prints."
    if address.startswith("tls://"):
        keys = security.get_tls_config_for_role("client")
        if not (keys["ca_file"] and keys["cert"]):
            raise UserError(
                f"--scheduler: there are no keys for {address}. {remedy} Or name them under "
                "distributed.comm.tls in Dask's configuration."
            )
    elif dask.config.get("distributed.comm.require-encryption") is not False:  # By default, None.
        raise UserError(
            f"--scheduler: the cluster at {address} has no TLS, so whoever can reach it can run "
            f"code as you. {remedy} If nobody else can reach it, set "
            "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=False."
        )
