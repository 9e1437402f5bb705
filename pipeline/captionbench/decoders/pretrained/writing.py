"""Captions that grow token by token, on one copy of each photo's keys and values.

As in training, a photo's rows lie in one sequence, and a mask shows each only its own tokens. So a
beam that changes its parent changes a row of that mask, and no keys are copied.

Shapes: N photos still being written, K rows of each, S tokens so far, V vocabulary.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.decoders.kernels.products import product
from captionbench.decoders.pretrained.prefix import Prefix
from captionbench.decoders.pretrained.reading import Reading


class Writing:
    """`logits` (N, K, V) are of each row's next token. A photo starts with one row."""

    def __init__(self, network: Any, prefix: Prefix, image_tokens: Tensor) -> None:
        self._prefix, self._head, self._length = prefix, network.get_output_embeddings(), 0
        self._reading = Reading(network.get_decoder(), prefix, image_tokens)
        photos, device = len(image_tokens), image_tokens.device
        self._places = torch.arange(len(prefix), device=device)  # (S,), each in its own caption
        self._sees = torch.ones(photos, 1, len(prefix), dtype=torch.bool, device=device)
        self.logits = self._logits(self._reading.last_output)

    def go_on(self, photos: list[int], parents: list[list[int]], tokens: list[list[int]]) -> None:
        """With only these `photos`. Each new row is one of their rows, with one token more."""
        device, rows, prefix = self._sees.device, len(tokens[0]), self._prefix
        kept, of, numbers = (torch.tensor(own, device=device) for own in (photos, parents, tokens))
        if len(photos) < len(self._sees):
            self._reading.keep_only(kept)
        self._length += 1
        place = len(prefix) - 1 + self._length
        self._places = F.pad(self._places, (0, rows), value=place)
        itself = torch.eye(rows, dtype=torch.bool, device=device).expand(len(photos), -1, -1)
        self._sees = torch.cat([self._sees[kept[:, None], of], itself], dim=2)
        sees = prefix.within_windows(self._sees, place - self._places)
        positions = prefix.positions[..., -1:] + torch.full_like(numbers, self._length)
        hidden = self._reading.read(self._reading.embedded(numbers), positions, sees)
        self.logits = self._logits(hidden)

    def _logits(self, hidden: Tensor) -> Tensor:
        flat = product(hidden.flatten(0, 1), self._head.weight, self._head.bias)
        return flat.unflatten(0, hidden.shape[:2])
