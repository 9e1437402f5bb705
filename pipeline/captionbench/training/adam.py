"""PyTorch's AdamW without `torch.optim.Optimizer`, whose first use imports the compiler.

That import takes as long as all of torch's, and a grid pays it for every cell.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """Each group has `params` and `weight_decay`, and must have `lr` by the time of a step."""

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
