"""Matrix products, on which a decoder spends four fifths of its time.

`Linear` and `product` give the results of `F.linear`, sooner. Shapes: I inputs, O outputs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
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
    return _plain(inputs, matrix, bias)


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
        if self._packs:
            return onednn.linear(inputs, self._packed, bias)
        return _plain(inputs, self._matrix, bias)

    def backward(self, gradient: Tensor) -> Tensor:
        if self._packs:
            return onednn.linear(gradient, self._packed_transpose)
        return gradient @ self._matrix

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
        return torch.cat(gradients, dim=-2).mT @ torch.cat(inputs, dim=-2), None


def _plain(inputs: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(inputs, matrix, bias) if matrix.ndim == 2 else inputs @ matrix.mT


def _rows(values: Tensor) -> Tensor:
    return values.reshape(-1, values.shape[-1])


def _autocast(values: Tensor) -> Tensor:
    device = values.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        return values.to(torch.get_autocast_dtype(device))
    return values
