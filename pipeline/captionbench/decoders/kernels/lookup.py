"""Looking up rows that repeat, in reduced precision."""

from typing import Any

import torch
from torch import Tensor


def looked_up(table: Tensor, places: Tensor) -> Tensor:
    """`table[places]`. A row's hundreds of gradients are added up in full precision."""
    return _Lookup.apply(table, places)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, places: Tensor) -> Tensor:
        ctx.save_for_backward(places)
        ctx.shape = table.shape
        return table.index_select(0, places)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        gradient = gradient.to(torch.promote_types(gradient.dtype, torch.float32))
        return gradient.new_zeros(ctx.shape).index_add_(0, ctx.saved_tensors[0], gradient), None
