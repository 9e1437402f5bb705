"""Time several sides in turn, each in a process of its own, so that its memory is its own."""

import multiprocessing
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

# Does a round of work, and returns how many items that was.
Round = Callable[[], float]
# Prepares all that a round needs, untimed. It must be picklable.
Side = Callable[[], Round]

_round: Round


@dataclass(frozen=True)
class Measured:
    rates: list[float]  # items a second, in each round
    memory_bytes: int | None
    gpu_bytes: int
    flops_per_item: float


def interleaved(
    sides: Mapping[str, Side], rounds: int, warm_up: bool, count: bool
) -> dict[str, Measured]:
    """A side may get a round to `warm_up` first, and one to `count` its operations last."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in sides}
        for name, pool in pools.items():
            pool.submit(_prepare, sides[name], warm_up).result()
        rates = [[pool.submit(_rate).result() for pool in pools.values()] for _ in range(rounds)]
        return {
            name: pool.submit(_finish, [row[place] for row in rates], count).result()
            for place, (name, pool) in enumerate(pools.items())
        }


def _prepare(side: Side, warm_up: bool) -> None:
    global _round
    sys.stdout = sys.stderr  # which leaves standard output to the table
    _round = side()
    if warm_up:
        _rate()


def _rate() -> float:
    start = time.perf_counter()
    items = _round()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()
    return items / (time.perf_counter() - start)


def _finish(rates: list[float], count_operations: bool) -> Measured:
    memory = _peak_memory()
    gpu_memory = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    return Measured(rates, memory, gpu_memory, _flops_per_item() if count_operations else 0)


def _flops_per_item() -> float:
    """In products and convolutions, backward passes included."""

    def linear(inputs: torch.Size, matrix: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * inputs.numel() * matrix[0]

    def attention(queries: torch.Size, keys: torch.Size, *_: Any, **__: Any) -> int:
        return 4 * queries.numel() * keys[-2]

    unknown = {
        getattr(torch.ops.mkldnn, "_linear_pointwise", None): linear,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention,
    }
    with FlopCounterMode(display=False, custom_mapping=unknown) as counter:
        items = _round()
    return counter.get_total_flops() / items


def _peak_memory() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
