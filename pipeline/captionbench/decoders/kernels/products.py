"""Matrix products, on which a decoder spends four fifths of its time.

`Linear` and `product` give the results of `F.linear`, sooner. Shapes: I inputs, O outputs.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from captionbench.decoders.kernels import onednn

_matrices_in_loop: ContextVar[dict[Tensor, "_Reused"] | None] = ContextVar("loop", default=None)


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return product(inputs, self.weight, self.bias)


@contextmanager
def time_loop() -> Iterator[None]:
    """Around a loop that multiplies by the same matrices at every step, and does not change them.

    Each is then prepared once, and its gradient is one large product, not a sum of many thin ones.
    """
    token = _matrices_in_loop.set({})
    try:
        yield
    finally:
        _matrices_in_loop.reset(token)


def product(inputs: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """(..., I) by (O, I), or with a matrix for each of N images, (N, rows, I) by (N, O, I)."""
    in_loop = _matrices_in_loop.get()
    if in_loop is not None:
        if matrix not in in_loop:
            in_loop[matrix] = _Reused(_autocast(matrix))
        return in_loop[matrix].times(_autocast(inputs), bias)
    # PyTorch itself gives oneDNN the products in reduced precision.
    if onednn.suits(matrix) and not torch.is_autocast_enabled("cpu"):
        return _Single.apply(inputs, matrix, bias)
    return _in_round_rows(partial(_plain, matrix=matrix, bias=bias), _autocast(inputs))


class _Single(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, matrix)
        return onednn.linear(inputs, matrix, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, matrix = ctx.saved_tensors
        for_inputs, for_matrix, for_bias = ctx.needs_input_grad
        return (
            onednn.linear(gradient, matrix.T) if for_inputs else None,
            _rows(gradient).T @ _rows(inputs) if for_matrix else None,
            _rows(gradient).sum(dim=0) if for_bias else None,
        )


class _Reused:
    """One matrix in one time loop."""

    def __init__(self, matrix: Tensor) -> None:
        self._prepared = _Prepared(matrix.detach())
        self._matrix = _GradientAtTheEnd.apply(matrix, self._prepared)
        self._step_numbers = count()

    def times(self, inputs: Tensor, bias: Tensor | None) -> Tensor:
        bias = None if bias is None else _autocast(bias)
        return _Step.apply(inputs, self._matrix, bias, self._prepared, next(self._step_numbers))


class _Prepared:
    """A matrix in its fastest layouts, and each step's (output gradient, inputs) once known."""

    def __init__(self, matrix: Tensor) -> None:
        self._matrix, self._packs = matrix, onednn.suits(matrix)
        self.steps: dict[int, tuple[Tensor, Tensor]] = {}

    def forward(self, inputs: Tensor, bias: Tensor | None) -> Tensor:
        linear, matrix = (onednn.linear, self._packed) if self._packs else (_plain, self._matrix)
        return _in_round_rows(lambda rows: linear(rows, matrix, bias), inputs)

    def backward(self, gradient: Tensor) -> Tensor:
        if self._packs:
            return _in_round_rows(partial(onednn.linear, matrix=self._packed_transpose), gradient)
        return _in_round_rows(lambda rows: rows @ self._matrix, gradient)

    @cached_property
    def _packed(self) -> Tensor:
        return onednn.pack(self._matrix)

    @cached_property
    def _packed_transpose(self) -> Tensor:
        return onednn.pack(self._matrix.T)


class _Step(torch.autograd.Function):
    """It takes `matrix` only so that autograd runs `_GradientAtTheEnd` after every step."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        matrix: Tensor,
        bias: Tensor | None,
        prepared: _Prepared,
        key: int,
    ) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.prepared, ctx.key, ctx.per_image = prepared, key, matrix.ndim == 3
        return prepared.forward(inputs, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        for_inputs, for_matrix, for_bias, *_ = ctx.needs_input_grad
        if for_matrix:
            pair = gradient, ctx.saved_tensors[0]
            ctx.prepared.steps[ctx.key] = pair if ctx.per_image else tuple(map(_rows, pair))
        return (
            ctx.prepared.backward(gradient) if for_inputs else None,
            None,
            _rows(gradient).sum(dim=0) if for_bias else None,
            None,
            None,
        )


class _GradientAtTheEnd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, prepared: _Prepared) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.steps = prepared.steps
        return matrix.view_as(matrix)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor, None]:
        gradients, inputs = zip(*ctx.steps.values(), strict=True)
        ctx.steps.clear()
        left, right = (_rounded_up(torch.cat(steps, dim=-2)) for steps in (gradients, inputs))
        return left.mT @ right, None


def _in_round_rows(multiply: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    result, rows = multiply(padded := _rounded_up(values)), len(values)
    if padded is values:
        return result
    # Autograd would forbid changing a view in place, if one of the Functions above returned it.
    return result[:rows] if result.requires_grad else result.resize_(rows, result.shape[1])


def _rounded_up(values: Tensor) -> Tensor:
    """With rows of zeros, up to one of eight counts in each doubling.

    In bf16 a CPU compiles a kernel for each new shape, which can take longer than the product.
    """
    if values.ndim != 2 or not values.is_cpu or values.dtype != torch.bfloat16:
        return values
    missing = -len(values) % max(16, 2 ** (len(values).bit_length() - 4))
    return F.pad(values, (0, 0, 0, missing)) if missing else values


def _plain(inputs: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(inputs, matrix, bias) if matrix.ndim == 2 else inputs @ matrix.mT


def _rows(values: Tensor) -> Tensor:
    return values.reshape(-1, values.shape[-1])


def _autocast(values: Tensor) -> Tensor:
    device = values.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        return values.to(torch.get_autocast_dtype(device))
    return values
