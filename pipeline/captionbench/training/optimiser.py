"""One update of the weights: AdamW on a one-cycle schedule, with clipping and loss scaling."""

import math

import torch
from torch import Tensor, nn

from captionbench.training.recipe import Recipe

WARM_UP_SHARE = 0.1
GRADIENT_NORM_LIMIT = 1.0


class Optimiser:
    def __init__(self, network: nn.Module, recipe: Recipe, steps: int, scale_loss: bool) -> None:
        self._parameters = list(network.parameters())
        groups = [
            {"params": [p for p in self._parameters if p.ndim > 1]},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._adam = torch.optim.AdamW(
            groups, recipe.learning_rate, (0.9, 0.98), weight_decay=recipe.weight_decay, fused=True
        )
        self._scaler = torch.GradScaler(self._parameters[0].device.type, enabled=scale_loss)
        self._peak, self._steps = recipe.learning_rate, steps
        self.steps_done = 0

    def step(self, loss: Tensor) -> None:
        for group in self._adam.param_groups:
            group["lr"] = self._peak * one_cycle(self.steps_done, self._steps)
        self._adam.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._adam)
        nn.utils.clip_grad_norm_(self._parameters, GRADIENT_NORM_LIMIT, foreach=True)
        self._scaler.step(self._adam)
        self._scaler.update()
        self.steps_done += 1


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak learning rate: a straight rise, then a straight fall towards 0."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    return min((step + 1) / warm_up, (steps - step) / (steps - warm_up + 1))
