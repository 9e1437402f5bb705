"""Cross-entropy that finds its gradient in the forward pass, from its softmax."""

from typing import Any

import torch
from torch import Tensor

LOGITS_IN_A_CPUS_CACHE = 1 << 19


def summed_cross_entropy(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """`F.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing)`."""
    return _CrossEntropy.apply(logits, targets[:, None], smoothing)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        # fp16 would lose the small ones before the loss is scaled.
        is_fp16 = logits.dtype == torch.float16
        errors = torch.empty_like(logits, dtype=torch.float32 if is_fp16 else None)
        ctx.save_for_backward(errors)
        rows = LOGITS_IN_A_CPUS_CACHE // logits.shape[1] + 1 if logits.is_cpu else len(logits)
        parts = zip(logits.split(rows), targets.split(rows), errors.split(rows), strict=True)
        return torch.stack([_loss(*part, smoothing) for part in parts]).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0].mul_(gradient), None, None


def _loss(logits: Tensor, targets: Tensor, errors: Tensor, smoothing: float) -> Tensor:
    """`errors` get the gradient: the predicted distribution less the smoothed true one."""
    logits = logits.float()
    chances = logits.softmax(dim=1)
    # By the likeliest word, whose chance cannot round to zero.
    log_sums = logits.amax(dim=1) - chances.amax(dim=1).log()
    losses = log_sums - (1 - smoothing) * logits.gather(1, targets)[:, 0]
    if smoothing:
        losses -= smoothing * logits.mean(dim=1)
        chances -= smoothing / logits.shape[1]
    errors.copy_(chances.scatter_add_(1, targets, chances.new_full(targets.shape, smoothing - 1)))
    return losses.sum()
