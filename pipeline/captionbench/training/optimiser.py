"""One update of the weights: Adam on a schedule, with clipping and loss scaling."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from captionbench.decoders.base import Decoder
from captionbench.training.adam import AdamW
from captionbench.training.recipe import Recipe

GRADIENT_NORM_LIMIT = 1.0
INPUTS_AT_FULL_RATE = 256
BETAS = {"scaled_adam": (0.9, 0.98), "adam": (0.9, 0.999)}
WARM_UP_SHARE = 0.1


class Optimiser:
    def __init__(
        self,
        decoder: Decoder,
        recipe: Recipe,
        steps_per_epoch: int,
        scale_loss: bool,
        encoder_parameters: Sequence[Tensor] = (),
        encoder_rate: float = 0.0,
    ) -> None:
        self._parameters = [*decoder.parameters(), *encoder_parameters]
        alike: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for parameter in decoder.parameters():
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
            share = _rate_share(parameter, decoder) if recipe.optimiser == "scaled_adam" else 1
            alike[recipe.learning_rate * share, decay].append(parameter)
        if encoder_parameters:
            alike[encoder_rate, 0.0] += encoder_parameters
        groups: list[dict[str, Any]] = [
            {"params": parameters, "peak": peak, "weight_decay": decay}
            for (peak, decay), parameters in alike.items()
        ]
        # The fused kernel needs a weight and its gradient laid out alike, as a decoder's are.
        fused = not encoder_parameters
        self._adam: Any = AdamW(groups, BETAS[recipe.optimiser], fused)
        self._scaler = torch.GradScaler(self._parameters[0].device.type, enabled=scale_loss)
        self._recipe = recipe
        self._steps_per_epoch = steps_per_epoch
        self.steps_done = 0

    def step(self, loss: Tensor) -> None:
        for group in self._adam.param_groups:
            group["lr"] = group["peak"] * self._share_of_peak()
        self._adam.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._adam)
        nn.utils.clip_grad_norm_(self._parameters, GRADIENT_NORM_LIMIT)
        self._scaler.step(self._adam)
        self._scaler.update()
        self.steps_done += 1

    def state(self) -> dict[str, Tensor]:
        scaler = {f"scaler.{key}": value for key, value in self._scaler.state_dict().items()}
        numbers = {"steps_done": self.steps_done, **scaler}
        return {
            **{f"adam.{place}": value for place, value in enumerate(self._adam.state())},
            **{key: torch.from_numpy(np.array(value)) for key, value in numbers.items()},
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for place, value in enumerate(self._adam.state()):
            value.copy_(state[f"adam.{place}"])
        self.steps_done = int(state["steps_done"])
        keys = self._scaler.state_dict()
        self._scaler.load_state_dict({key: state[f"scaler.{key}"].item() for key in keys})

    def _share_of_peak(self) -> float:
        recipe = self._recipe
        if recipe.schedule == "warm_restarts":
            return warm_restarts(self.steps_done, recipe.restart_epochs * self._steps_per_epoch)
        return one_cycle(self.steps_done, recipe.epochs * self._steps_per_epoch)


def _rate_share(parameter: Tensor, decoder: Decoder) -> float:
    """Adam moves a layer's output in proportion to its number of inputs, so wide ones go slower."""
    outer = parameter is decoder.embedding.weight or parameter is decoder.output.weight
    if outer or parameter.ndim < 2:
        return 1.0
    return min(1.0, INPUTS_AT_FULL_RATE / parameter[0].numel())


def one_cycle(step: int, steps: int) -> float:
    """A straight rise, then a straight fall towards 0."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    return min((step + 1) / warm_up, (steps - step) / (steps - warm_up + 1))


def warm_restarts(step: int, first_period: int) -> float:
    """SGDR (Loshchilov and Hutter): half a cosine, again and again, each time twice as long."""
    period = first_period
    while step >= period:
        step, period = step - period, 2 * period
    return (1 + math.cos(math.pi * step / period)) / 2
