"""The photo and the prompt as the language model gets them, found by watching the whole model.

Families differ in where the image tokens go, in their positions, and in who may attend to whom.
All of that is the same for every photo, so one look at each model replaces code for each family.

Shapes: N photos, P tokens of the photo and the prompt, T image tokens, W width.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

FULL, SLIDING = "full_attention", "sliding_attention"


@dataclass(frozen=True)
class Prefix:
    """`sees` and `windows` are by the kind of layer. A window is how far back a token can see."""

    numbers: Tensor  # (1, P)
    embeddings: Tensor  # (1, P, W)
    image_places: Tensor  # (T,)
    positions: Tensor  # (1, P), or (axes, 1, P)
    sees: Mapping[str, Tensor]  # (P, P)
    windows: Mapping[str, int | None]

    @classmethod
    @torch.no_grad()
    def observed(cls, network: Any, question: Mapping[str, Tensor]) -> Self:
        language, device = network.get_decoder(), network.device
        inputs = {key: value.to(device) for key, value in question.items() if "pixel" not in key}
        windows, kinds = _windows(language.config), _kinds(language.config)
        given: dict[str, Mapping[str, Any]] = {}

        def note(name: str, module: Any, arguments: Any, named: Mapping[str, Any]) -> None:
            given[name] = named

        with ExitStack() as hooks:
            for name, module in [("all", language), *zip(kinds, language.layers, strict=True)]:
                hook = partial(note, name)
                hooks.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))
            network.base_model(**inputs, use_cache=False)
        numbers, positions = inputs["input_ids"], given["all"].get("position_ids")
        places = torch.arange(numbers.shape[1], device=device)
        return cls(
            numbers,
            given["all"]["inputs_embeds"],
            places[numbers[0] == network.config.image_token_id],
            places[None] if positions is None else positions,
            {kind: given[kind]["attention_mask"][0, 0] == 0 for kind in windows},
            windows,
        )

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def with_photos(self, tokens: Tensor) -> Tensor:
        """(N, P, W), from (N, T, W)."""
        empty = self.embeddings.expand(len(tokens), -1, -1)
        return empty.index_copy(1, self.image_places, tokens.to(empty.dtype))

    def within_windows(self, sees: Tensor, distances: Tensor) -> dict[str, Tensor]:
        """For each kind of layer, `sees` without the tokens that lie too far back for it."""
        return {
            kind: sees & (distances < window) if window else sees
            for kind, window in self.windows.items()
        }


def _kinds(config: Any) -> list[str]:
    of_all = SLIDING if getattr(config, "sliding_window", None) else FULL
    return getattr(config, "layer_types", None) or [of_all] * config.num_hidden_layers


def _windows(config: Any) -> dict[str, int | None]:
    # A recurrent or convolutional layer would carry one caption over into the next.
    if others := set(_kinds(config)) - {FULL, SLIDING}:
        raise ValueError(f"it has layers of the kind {min(others)}")
    return {kind: config.sliding_window if kind == SLIDING else None for kind in _kinds(config)}
