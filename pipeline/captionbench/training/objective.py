"""What an epoch of training minimises."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from captionbench.core.hardware import autocast
from captionbench.core.settings import Precision
from captionbench.decoders.contract import AbstractDecoder, SummedLoss, Tokens
from captionbench.training.batching import Batches, token_count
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
        decoder: AbstractDecoder,
        examples: Batches,
        recipe: Recipe,
        precision: Precision,
        random: np.random.Generator,
    ) -> Iterator[Loss]:
        """For one epoch. The weights are updated after each."""


@dataclass(frozen=True)
class TeacherForcing:
    """Cross-entropy per token, shown with label smoothing and without the decoder's penalty.

    `stand_in` gives the decoder's loss from features, tokens and smoothing, in a faster way.
    """

    rate_setting: str = "train.learning_rate"
    batch_setting: str = "train.batch_images"
    stand_in: Callable[[Tensor, Tokens, float], SummedLoss] | None = None
    identity = None

    def losses(
        self,
        decoder: AbstractDecoder,
        examples: Batches,
        recipe: Recipe,
        precision: Precision,
        random: np.random.Generator,
    ) -> Iterator[Loss]:
        def own_loss(features: Tensor, captions: Tokens, smoothing: float) -> SummedLoss:
            return decoder.caption_loss(decoder.remember(features), captions, smoothing)

        loss_of = self.stand_in or own_loss
        decoder.train()
        for images, features in examples.batches(recipe.batch_images, random):
            captions = examples.tokens_of(images)
            with autocast(examples.device, precision):
                seen = some_regions(features, recipe.region_dropout)
                loss, penalty = loss_of(seen, captions, recipe.label_smoothing)
            count = token_count(captions)
            yield Loss((loss + penalty) / count, loss.detach(), count)


def some_regions(features: Tensor, dropout: float) -> Tensor:
    """Of (N, R, D), a draw of each image's regions. The others are left out, and cost nothing."""
    if not dropout or features.ndim < 3:
        return features
    count = max(1, round((1 - dropout) * features.shape[1]))
    kept = torch.rand(features.shape[:2], device=features.device).topk(count, dim=1).indices
    return features[torch.arange(len(features), device=features.device)[:, None], kept]
