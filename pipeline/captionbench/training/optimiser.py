"""One update of the weights: AdamW on a one-cycle schedule, with clipping and loss scaling."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from captionbench.decoders.base import Decoder
from captionbench.training.recipe import Recipe

WARM_UP_SHARE = 0.1
GRADIENT_NORM_LIMIT = 1.0
INPUTS_AT_FULL_RATE = 256


class Optimiser:
    def __init__(self, decoder: Decoder, recipe: Recipe, steps: int, scale_loss: bool) -> None:
        self._parameters = list(decoder.parameters())
        alike = defaultdict(list)
        for parameter in self._parameters:
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
            peak = recipe.learning_rate * _rate_share(parameter, decoder)
            alike[peak, decay].append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": parameters, "peak": peak, "weight_decay": decay}
            for (peak, decay), parameters in alike.items()
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        self._scaler = torch.GradScaler(self._parameters[0].device.type, enabled=scale_loss)
        self._steps = steps
        self.steps_done = 0

    def step(self, loss: Tensor) -> None:
        for group in self._adam.param_groups:
            group["lr"] = group["peak"] * one_cycle(self.steps_done, self._steps)
        self._adam.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._adam)
        nn.utils.clip_grad_norm_(self._parameters, GRADIENT_NORM_LIMIT)
        self._scaler.step(self._adam)
        self._scaler.update()
        self.steps_done += 1


def _rate_share(parameter: Tensor, decoder: Decoder) -> float:
    """Adam moves a layer's output in proportion to its number of inputs, so wide ones go slower."""
    outer = parameter is decoder.embedding.weight or parameter is decoder.output.weight
    if outer or parameter.ndim < 2:
        return 1.0
    return min(1.0, INPUTS_AT_FULL_RATE / parameter[0].numel())


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak learning rate: a straight rise, then a straight fall towards 0."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    return min((step + 1) / warm_up, (steps - step) / (steps - warm_up + 1))
