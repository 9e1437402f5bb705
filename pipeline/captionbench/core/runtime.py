"""Where work runs. None of it is in a key, though the precision that `auto` picks for it is."""

import ctypes
import gc
import os
import platform
import re
from dataclasses import dataclass
from typing import Annotated

from captionbench.core.errors import UserError, did_you_mean
from captionbench.core.settings import Auto, Between

# What `auto` is to mean for a precision, where the work is done on other machines than this one.
AUTO_PRECISION = "CAPTIONBENCH_AUTO_PRECISION"


@dataclass(frozen=True)
class RuntimeSettings:
    device: str = "auto"
    workers: Annotated[int | Auto, Between(1, 256)] = "auto"
    memory_gb: Annotated[float, Between(0, 100_000)] = 2.0
    store: str = "auto"
    cuda_graphs: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise UserError(
                f"runtime.device is '{self.device}'. Set it to auto, cpu, mps, cuda or cuda:N. "
                + did_you_mean(self.device, ["auto", "cpu", "mps", "cuda"])
            )

    @property
    def worker_count(self) -> int:
        """Threads that read and decode photos."""
        return min(usable_cores(), 16) if self.workers == "auto" else self.workers


def usable_cores() -> int:
    """Under Slurm or `taskset`, fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def reuse_freed_memory() -> None:
    """Make glibc keep large freed blocks for this process, in place of faulting in new pages."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 28)


def release_freed_memory() -> None:
    """Hand back the gaps that blocks of ever new sizes leave in the heap over a long epoch."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def make_room_for_a_network() -> None:
    """An earlier one refers to itself, so it waits for the collector, and it may take gigabytes."""
    gc.collect()
    release_freed_memory()
