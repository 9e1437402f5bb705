"""oneDNN's matrix product, by the operators that `torch.compile` uses.

On an AMD EPYC it beats PyTorch's default, MKL, by a quarter, and with a packed matrix by half.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.core.hardware import cpu_is_x86

# oneDNN generates code for each new number of rows, which a smaller matrix does not repay.
LEAST_MATRIX_SIZE = 512 * 512
TYPICAL_ROWS = 160


def suits(matrix: Tensor) -> bool:
    large = matrix.ndim == 2 and matrix.numel() >= LEAST_MATRIX_SIZE
    return large and matrix.is_cpu and bool(torch.backends.mkldnn.enabled) and _works(matrix.dtype)


def linear(inputs: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` without a gradient. `matrix` may be packed."""
    return torch.ops.mkldnn._linear_pointwise(inputs, matrix, bias, "none", [], "")


def pack(matrix: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(matrix, TYPICAL_ROWS)


@cache
def _works(dtype: torch.dtype) -> bool:
    """Tried once, since the operators are private to PyTorch, and few CPUs have every type."""
    if not cpu_is_x86() or dtype == torch.float64:
        return False
    matrix = (torch.arange(64 * 32) % 5 - 2).view(64, 32).to(dtype)
    inputs, bias = matrix[:3], matrix[:, 0].contiguous()
    try:
        forms = matrix, pack(matrix), pack(matrix.T.contiguous().T)
        results = [linear(inputs, form, bias) for form in forms]
    except (AttributeError, RuntimeError):
        return False
    with torch.autocast("cpu", enabled=False):
        return all(torch.equal(result, F.linear(inputs, matrix, bias)) for result in results)
