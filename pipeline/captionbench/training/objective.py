"""What an epoch of training minimises."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from captionbench.decoders.base import Decoder
from captionbench.hardware import autocast
from captionbench.settings import Precision
from captionbench.training.batching import Batches
from captionbench.training.loss import summed_cross_entropy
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

    def losses(
        self,
        decoder: Decoder,
        examples: Batches,
        recipe: Recipe,
        precision: Precision,
        random: np.random.Generator,
    ) -> Iterator[Loss]:
        """For one epoch. The weights are updated after each."""


class TeacherForcing:
    """Cross-entropy per word, shown with label smoothing and without the decoder's penalty."""

    identity = None
    rate_setting = "train.learning_rate"

    def losses(
        self,
        decoder: Decoder,
        examples: Batches,
        recipe: Recipe,
        precision: Precision,
        random: np.random.Generator,
    ) -> Iterator[Loss]:
        decoder.train()
        for features, captions in examples.batches(recipe.batch_images, random):
            with autocast(examples.device, precision):
                logits, penalty = decoder(features, captions)
            loss = summed_cross_entropy(logits, captions.targets, recipe.label_smoothing)
            yield Loss((loss + penalty) / len(logits), loss.detach(), len(logits))
