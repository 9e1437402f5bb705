"""A language model that reads photos once, and then any text that follows them.

Shapes: N photos, P tokens of the photo and the prompt, L tokens that follow, W width.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from captionbench.decoders.pretrained.prefix import Prefix


class Reading:
    """It keeps the keys and values of all that it has read.

    `last_input` and `last_output` (N, 1, W) are of the prefix's last token.
    """

    def __init__(self, language: Any, prefix: Prefix, image_tokens: Tensor) -> None:
        from transformers import DynamicCache

        self._language, self._cache = language, DynamicCache()
        is_renamed = "cache" in inspect.signature(language.forward).parameters
        self._cached = {"cache" if is_renamed else "past_key_values": self._cache}
        embeddings, (*axes, _, length) = prefix.with_photos(image_tokens), prefix.positions.shape
        positions = prefix.positions.expand(*axes, len(embeddings), length)
        sees = {kind: own[None] for kind, own in prefix.sees.items()}
        self.last_input = embeddings[:, -1:]
        self.last_output = self.read(embeddings, positions, sees)[:, -1:]

    def embedded(self, numbers: Tensor) -> Tensor:
        return self._language.get_input_embeddings()(numbers)

    def read(self, embeddings: Tensor, positions: Tensor, sees: Mapping[str, Tensor]) -> Tensor:
        """(N, L, W) to the same. `sees` (N, L, all so far) is by the kind of layer."""
        # transformers adds a mask to the scores, and takes them by kind only if its layers differ.
        never = torch.finfo(embeddings.dtype).min
        masks = {
            kind: embeddings.new_zeros(own.shape).masked_fill_(~own, never)[:, None]
            for kind, own in sees.items()
        }
        return self._language(
            inputs_embeds=embeddings,
            position_ids=positions,
            attention_mask=masks if len(masks) > 1 else masks.popitem()[1],
            use_cache=True,
            **self._cached,
        ).last_hidden_state

    def keep_only(self, photos: Tensor) -> None:
        self._cache.batch_select_indices(photos)
