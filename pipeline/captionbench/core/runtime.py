"""Where work runs. Nothing here is an input of a stage, so changing it re-runs nothing."""

import os
import re
from dataclasses import dataclass

from captionbench.core.errors import UserError, did_you_mean
from captionbench.core.settings import Auto, check_range


@dataclass(frozen=True)
class RuntimeSettings:
    device: str = "auto"
    workers: int | Auto = "auto"
    memory_gb: float = 2.0

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise UserError(
                f"runtime.device is '{self.device}'. Set it to auto, cpu, mps, cuda or cuda:N. "
                + did_you_mean(self.device, ["auto", "cpu", "mps", "cuda"])
            )
        check_range("runtime.workers", self.workers, 1, 256)
        check_range("runtime.memory_gb", self.memory_gb, 0, 100_000)

    @property
    def worker_count(self) -> int:
        """Threads that read and decode photos."""
        return min(usable_cores(), 16) if self.workers == "auto" else self.workers


def usable_cores() -> int:
    """Under Slurm or `taskset`, fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
