"""Matrix products, on which a decoder spends most of its time.

`Linear` and `product` give the results of `F.linear`, sooner. Shapes: I inputs, O outputs.
"""

import operator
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

_Rounding = Callable[[Callable[[Tensor], Tensor], Tensor], Tensor]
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
            in_loop[matrix] = _Reused(matrix)
        return in_loop[matrix].times(_autocast(inputs), bias)
    inputs = _autocast(inputs)
    # PyTorch itself gives oneDNN the products in reduced precision.
    if inputs.dtype == torch.float32 and onednn.suits(matrix):
        return _Single.apply(inputs, matrix, bias)
    return _rounding_for(matrix)(partial(_plain, matrix=matrix, bias=bias), inputs)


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
        cast = _autocast(matrix)
        self._prepared = _Prepared(cast.detach(), _rounding_for(matrix))
        self._matrix = _GradientAtTheEnd.apply(cast, self._prepared)
        self._step_numbers = count()

    def times(self, inputs: Tensor, bias: Tensor | None) -> Tensor:
        bias = None if bias is None else _autocast(bias)
        if not torch.is_grad_enabled():
            return self._prepared.forward(inputs, bias)
        return _Step.apply(inputs, self._matrix, bias, self._prepared, next(self._step_numbers))


class _Prepared:
    """A matrix in its fastest layouts, and each step's (output gradient, inputs) once known."""

    def __init__(self, matrix: Tensor, rounding: _Rounding) -> None:
        self._matrix, self._packs, self._rounding = matrix, onednn.suits(matrix), rounding
        self.steps: dict[int, tuple[Tensor, Tensor]] = {}

    def forward(self, inputs: Tensor, bias: Tensor | None) -> Tensor:
        linear, matrix = (onednn.linear, self._packed) if self._packs else (_plain, self._matrix)
        return self._rounding(lambda rows: linear(rows, matrix, bias), inputs)

    def backward(self, gradient: Tensor) -> Tensor:
        if self._packs:
            return self._rounding(partial(onednn.linear, matrix=self._packed_transpose), gradient)
        return self._rounding(lambda rows: rows @ self._matrix, gradient)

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
        left, right = (_rounded_up(*steps) for steps in (gradients, inputs))
        return left.mT @ right, None


def _rounding_for(matrix: Tensor) -> _Rounding:
    """A frozen matrix is one of a language model's many, which share each shape's kernel."""
    return _in_round_rows if matrix.requires_grad else operator.call


def _in_round_rows(multiply: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    result, rows = multiply(padded := _rounded_up(values)), len(values)
    if padded is values:
        return result
    # Autograd would forbid changing a view in place, if one of the Functions above returned it.
    return result[:rows] if result.requires_grad else result.resize_(rows, result.shape[1])


def _rounded_up(*parts: Tensor) -> Tensor:
    """Their rows, and rows of zeros up to one of eight counts in each doubling.

    In bf16 a CPU compiles a kernel for each new shape, which can take longer than the product.
    """
    first, rows = parts[0], sum(map(len, parts))
    missing = -rows % max(16, 2 ** (rows.bit_length() - 4))
    if missing and first.ndim == 2 and first.is_cpu and first.dtype == torch.bfloat16:
        parts = (*parts, first.new_zeros(missing, first.shape[1]))
    return torch.cat(parts, dim=-2) if len(parts) > 1 else first


def _plain(inputs: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(inputs, matrix, bias) if matrix.ndim == 2 else inputs @ matrix.mT


def _rows(values: Tensor) -> Tensor:
    return values.reshape(-1, values.shape[-1])


def _autocast(values: Tensor) -> Tensor:
    device = values.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        return values.to(torch.get_autocast_dtype(device))
    return values
