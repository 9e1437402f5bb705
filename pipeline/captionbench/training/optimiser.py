"""One update of the weights: Adam on a schedule, with clipping and loss scaling."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from captionbench.decoders.contract import AbstractDecoder
from captionbench.training.recipe import CYCLE_PER_EPOCH, Recipe

GRADIENT_NORM_LIMIT = 1.0
BETAS = {"scaled_adam": (0.9, 0.98), "adam": (0.9, 0.999)}
WARM_UP_SHARE = 0.1


class Optimiser:
    def __init__(
        self,
        decoder: AbstractDecoder,
        recipe: Recipe,
        steps_per_epoch: int,
        scale_loss: bool,
        encoder_parameters: Sequence[Tensor] = (),
        encoder_rate: float = 0.0,
    ) -> None:
        rates = decoder.parameter_rates()
        self._parameters = [*(parameter for parameter, _ in rates), *encoder_parameters]
        alike: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for parameter, share in rates:
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
            scale = share if recipe.optimiser == "scaled_adam" else 1
            alike[recipe.learning_rate * scale, decay].append(parameter)
        if encoder_parameters:
            alike[encoder_rate, 0.0] += encoder_parameters
        groups: list[dict[str, Any]] = [
            {"params": parameters, "peak": peak, "weight_decay": decay}
            for (peak, decay), parameters in alike.items()
        ]
        # The fused kernel needs a weight and its gradient laid out alike, as a decoder's are.
        fused = not encoder_parameters
        self._adam: Any = _AdamW(groups, BETAS[recipe.optimiser], fused)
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
        epochs = 1 if recipe.schedule == CYCLE_PER_EPOCH else recipe.epochs
        steps = epochs * self._steps_per_epoch
        return one_cycle(self.steps_done % steps, steps)


class _AdamW:
    """PyTorch's, without `torch.optim.Optimizer`, whose first use imports the compiler.

    That import takes as long as all of torch's, and a grid pays it for every cell. Each group has
    `params` and `weight_decay`, and must have `lr` by the time of a step.
    """

    def __init__(
        self, param_groups: Sequence[dict[str, Any]], betas: tuple[float, float], fused: bool
    ) -> None:
        self.param_groups, self._betas, self._fused = param_groups, betas, fused
        # Has `GradScaler` hand over `found_inf`, in place of waiting for the device to read it.
        self._step_supports_amp_scaling = fused
        self._state = {
            weights: (
                torch.zeros_like(weights),
                torch.zeros_like(weights),
                torch.zeros((), dtype=torch.float32, device=weights.device if fused else "cpu"),
            )
            for group in param_groups
            for weights in group["params"]
        }

    def state(self) -> list[Tensor]:
        """The running means and step counts themselves, in a fixed order."""
        return [part for parts in self._state.values() for part in parts]

    def zero_grad(self) -> None:
        for weights in self._state:
            weights.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            used: list[Tensor] = [w for w in group["params"] if w.grad is not None]
            means, squares, steps = ([self._state[w][part] for w in used] for part in range(3))
            adamw(
                used,
                [w.grad for w in used if w.grad is not None],
                means,
                squares,
                [],
                steps,
                fused=self._fused or None,
                grad_scale=getattr(self, "grad_scale", None),
                found_inf=getattr(self, "found_inf", None),
                amsgrad=False,
                beta1=self._betas[0],
                beta2=self._betas[1],
                lr=group["lr"],
                weight_decay=group["weight_decay"],
                eps=1e-8,
                maximize=False,
            )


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
