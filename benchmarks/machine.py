"""What the machine is, and how fast it multiplies matrices."""

import platform
import re
import time
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.measuring import Round
from captionbench.core.hardware import DTYPES, pick_precision
from captionbench.decoders.kernels.products import product

SECONDS_PER_ROUND = 1.5


def describe(device: torch.device) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    parts = [named[1] if named else platform.processor(), f"{torch.get_num_threads()} threads"]
    if device.type == "cuda":
        parts.append(torch.cuda.get_device_name(device))
    return ", ".join([*parts, f"{device.type} in {pick_precision(device)}", torch.__version__])


def peak(device: torch.device) -> Round:
    """FLOPs of square products in our precision, by the faster of PyTorch's and our way."""
    size = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device).to(DTYPES[pick_precision(device)])

    def seconds(multiply: Callable[..., torch.Tensor]) -> float:
        start = time.perf_counter()
        multiply(matrix, matrix)[0, 0].item()
        return time.perf_counter() - start

    best, fastest = min(
        ((seconds(way), way) for way in (torch.mm, product) for _ in range(4)), key=lambda p: p[0]
    )
    repeats = max(1, int(SECONDS_PER_ROUND / best))

    def multiply() -> float:
        for _ in range(repeats):
            fastest(matrix, matrix)
        return 2 * size**3 * repeats

    return multiply
