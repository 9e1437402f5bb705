"""What an epoch of training minimises."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from captionbench.core.hardware import autocast
from captionbench.core.settings import Precision
from captionbench.decoders.base import Decoder, Taught
from captionbench.decoders.packing import PackedCaptions
from captionbench.training.batching import Batches
from captionbench.training.recipe import Recipe


class Loss(NamedTuple):
    """One batch's. The curve shows an epoch's sum of `shown` over its sum of `items`."""

    minimised: Tensor
    shown: Tensor | float
    items: int


class Objective(Protocol):
    @property
    def identity(self) -> object:
        """Its settings, as JSON: a checkpoint of others is not resumed."""

    @property
    def rate_setting(self) -> str:
        """What to lower if the loss is not finite."""

    @property
    def batch_setting(self) -> str:
        """What to lower if a batch does not fit into memory."""

    def losses(
        self,
        decoder: Decoder,
        examples: Batches,
        recipe: Recipe,
        precision: Precision,
        random: np.random.Generator,
    ) -> Iterator[Loss]:
        """For one epoch. The weights are updated after each."""


@dataclass(frozen=True)
class TeacherForcing:
    """Cross-entropy per word, shown with label smoothing and without the decoder's penalty.

    `teach` stands in for the decoder's own forward pass.
    """

    rate_setting: str = "train.learning_rate"
    batch_setting: str = "train.batch_images"
    teach: Callable[[Tensor, PackedCaptions], Taught] | None = None
    identity = None

    def losses(
        self,
        decoder: Decoder,
        examples: Batches,
        recipe: Recipe,
        precision: Precision,
        random: np.random.Generator,
    ) -> Iterator[Loss]:
        teach = self.teach or decoder
        decoder.train()
        for features, captions in examples.batches(recipe.batch_images, random):
            with autocast(examples.device, precision):
                logits, penalty = teach(some_regions(features, recipe.region_dropout), captions)
            loss = summed_cross_entropy(logits, captions.targets, recipe.label_smoothing)
            yield Loss((loss + penalty) / len(logits), loss.detach(), len(logits))


def some_regions(features: Tensor, dropout: float) -> Tensor:
    """Of (N, R, D), a draw of each image's regions. The others are left out, and cost nothing."""
    if not dropout or features.ndim < 3:
        return features
    count = max(1, round((1 - dropout) * features.shape[1]))
    kept = torch.rand(features.shape[:2], device=features.device).topk(count, dim=1).indices
    return features[torch.arange(len(features), device=features.device)[:, None], kept]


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
