"""Captions that grow token by token, on one copy of each photo's keys and values.

As in training, a photo's rows lie in one sequence, and a mask shows each only its own tokens. So a
beam that changes its parent changes a row of that mask, and no keys are copied.

Shapes: N photos still being written, K rows of each, S tokens so far, V vocabulary.
"""

import inspect
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.decoders.kernels.products import product
from captionbench.decoders.pretrained.packing import Packed, as_masks
from captionbench.decoders.pretrained.prefix import Prefix


class Writing:
    """`logits` (N, K, V) are of each row's next token. A photo starts with one row."""

    logits: Tensor

    def __init__(self, network: Any, prefix: Prefix, image_tokens: Tensor) -> None:
        from transformers import DynamicCache

        self._language, self._head = network.get_decoder(), network.get_output_embeddings()
        self._prefix, self._cache, self._length = prefix, DynamicCache(), 0
        is_renamed = "cache" in inspect.signature(self._language.forward).parameters
        self._cached = {"cache" if is_renamed else "past_key_values": self._cache}
        photos, device = len(image_tokens), image_tokens.device
        self._places = torch.arange(len(prefix), device=device)  # (S,), each in its own caption
        self._sees = torch.ones(photos, 1, len(prefix), dtype=torch.bool, device=device)
        self._read(Packed.of(prefix, [[]] * photos).inputs(self._language, image_tokens), rows=1)

    def go_on(self, photos: list[int], parents: list[list[int]], tokens: list[list[int]]) -> None:
        """With only these `photos`. Each new row is one of their rows, with one token more."""
        device, rows, prefix = self._sees.device, len(tokens[0]), self._prefix
        kept, of, numbers = (torch.tensor(own, device=device) for own in (photos, parents, tokens))
        if len(photos) < len(self._sees):
            self._cache.batch_select_indices(kept)
        self._length += 1
        place = len(prefix) - 1 + self._length
        self._places = F.pad(self._places, (0, rows), value=place)
        itself = torch.eye(rows, dtype=torch.bool, device=device).expand(len(photos), -1, -1)
        self._sees = torch.cat([self._sees[kept[:, None], of], itself], dim=2)
        sees = prefix.within_windows(self._sees, place - self._places)
        words = self._language.get_input_embeddings()(numbers)
        inputs = {
            "inputs_embeds": words,
            "position_ids": prefix.positions[..., -1:] + torch.full_like(numbers, self._length),
            "attention_mask": as_masks(sees, words.dtype),
        }
        self._read(inputs, rows)

    def _read(self, inputs: dict[str, Any], rows: int) -> None:
        hidden = self._language(**inputs, **self._cached, use_cache=True).last_hidden_state
        last = hidden[:, -rows:].flatten(0, 1)
        self.logits = product(last, self._head.weight, self._head.bias).unflatten(0, (-1, rows))
