"""One comparison of a GPU's work with the CPU's in fp32."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from captionbench.core.hardware import pick_precision
from captionbench.core.settings import Precision

CPU = torch.device("cpu")
# CUDA's fp32 convolutions keep only ten bits of their inputs.
LARGEST_ERROR = {"fp32": 0.02, "fp16": 0.2, "bf16": 0.2}


@dataclass(frozen=True)
class GpuCheck:
    work: str
    measure: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit  # which NaN is not

    def __str__(self) -> str:
        result = "ok" if self.passed else "FAILED"
        return f"| {self.work} | {self.measure} | {self.error:.1e} | {self.limit:g} | {result} |"


def relative_error(found: Tensor, expected: Tensor, least_norm: float = 0) -> float:
    difference = (found.float().cpu() - expected.float()).norm().item()
    return difference / max(expected.float().norm().item(), least_norm)


def precisions(device: torch.device) -> list[Precision]:
    return list(dict.fromkeys(["fp32", pick_precision(device)]))


def of_gradients(
    work: str, found: Sequence[Tensor], expected: Sequence[Tensor], precision: Precision
) -> GpuCheck:
    # A gradient far smaller than the others is mostly rounding.
    least = 0.01 * max(gradient.norm().item() for gradient in expected)
    errors = [relative_error(*pair, least) for pair in zip(found, expected, strict=True)]
    worst = torch.tensor(errors).max().item()  # which keeps a NaN
    return GpuCheck(work, "the worst gradient", worst, LARGEST_ERROR[precision])


def of_captions(work: str, found: Sequence[str], expected: Sequence[str]) -> GpuCheck:
    changed = [one != other for one, other in zip(found, expected, strict=True)]
    return GpuCheck(f"{work}, beam 3", "the share of captions", sum(changed) / len(changed), 0.1)


def of_losses(
    work: str, losses: Callable[[torch.device, Precision], Mapping[str, float]], gpu: torch.device
) -> Iterator[GpuCheck]:
    """`work` has `{}` in the place of the precision."""
    precision, expected = pick_precision(gpu), losses(CPU, "fp32")
    for measure, loss in losses(gpu, precision).items():
        yield GpuCheck(work.format(precision), measure, abs(loss / expected[measure] - 1), 0.1)
