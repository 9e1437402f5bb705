"""Cross-entropy that finds its gradient in the forward pass, in the memory of its softmax."""

from typing import Any

import torch
from torch import Tensor


def summed_cross_entropy(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """`F.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing)`."""
    return _CrossEntropy.apply(logits, targets[:, None], smoothing)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        log_probs = logits.log_softmax(dim=1, dtype=torch.float32)
        spread = smoothing / logits.shape[1]
        loss = -(1 - smoothing) * log_probs.gather(1, targets).sum() - spread * log_probs.sum()
        # The gradient is the predicted distribution less the smoothed true one.
        errors = log_probs.exp_().sub_(spread)
        errors.scatter_add_(1, targets, errors.new_full(targets.shape, smoothing - 1))
        ctx.save_for_backward(errors)
        return loss

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0].mul_(gradient), None, None
