"""A photo and all its captions as one sequence, so that they share one pass over its tokens.

Each caption sees the prefix and its own earlier tokens, at the positions that it would have alone.

Shapes: N photos, P tokens of the prefix, L tokens of a photo's captions, C of all captions.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.core.hardware import moved
from captionbench.decoders.contract import Tokens
from captionbench.decoders.pretrained.prefix import Prefix

ROUND_LENGTH = 8  # A CPU compiles kernels for each new shape.


@dataclass(frozen=True)
class Packed:
    """`steps` count from 1 in each caption, and `owners` number a photo's captions from 1."""

    prefix: Prefix
    numbers: Tensor  # (N, L)
    steps: Tensor  # (N, L)
    owners: Tensor  # (N, L)
    targets: Tensor  # (C,)
    predictors: Tensor  # (C,) the place in the flat batch whose output predicts each target

    @classmethod
    def of(cls, prefix: Prefix, captions: Tokens) -> Self:
        """A caption's last token is only predicted, and its first from the end of the prefix."""
        length = max(sum(len(caption) - 1 for caption in own) for own in captions)
        length += -(len(prefix) + length) % ROUND_LENGTH if length else 0
        numbers, steps, owners = np.zeros((3, len(captions), length), np.int64)
        steps[:], owners[:] = 1, -1  # Padding sees the prefix, since a row must see something.
        targets, predictors = list[int](), list[int]()
        for photo, own in enumerate(captions):
            start, after_prefix = 0, photo * (len(prefix) + length) + len(prefix)
            for owner, caption in enumerate(own, 1):
                end = start + len(caption) - 1
                numbers[photo, start:end], owners[photo, start:end] = caption[:-1], owner
                steps[photo, start:end] = range(1, len(caption))
                targets += caption
                predictors += [after_prefix - 1, *range(after_prefix + start, after_prefix + end)]
                start = end
        arrays = numbers, steps, owners, np.array(targets, np.int64), np.array(predictors, np.int64)
        return cls(prefix, *(moved(torch.from_numpy(a), prefix.numbers.device) for a in arrays))

    def inputs(self, language: Any, image_tokens: Tensor) -> dict[str, Any]:
        """The arguments of the language model."""
        words = language.get_input_embeddings()(self.numbers)
        return {
            "inputs_embeds": torch.cat([self.prefix.with_photos(image_tokens), words], dim=1),
            "position_ids": self._continued(self.prefix.positions),
            "attention_mask": as_masks(self._sees(), words.dtype),
        }

    def _continued(self, of_prefix: Tensor) -> Tensor:
        """(..., N, P + L), from (..., 1, P): each caption counts on from the prefix's end."""
        shared = of_prefix.expand(*of_prefix.shape[:-2], len(self.steps), -1)
        return torch.cat([shared, of_prefix[..., -1:] + self.steps], dim=-1)

    def _sees(self) -> dict[str, Tensor]:
        size, device = len(self.prefix), self.steps.device
        places = self._continued(torch.arange(size, device=device)[None])
        owners = F.pad(self.owners, (size, 0))
        distances = places[:, :, None] - places[:, None]
        is_own = (owners[:, None] == 0) | (owners[:, None] == owners[:, :, None])
        by_kind = self.prefix.within_windows(is_own & (distances >= 0), distances)
        for kind, sees in by_kind.items():
            sees[:, :size, :size] = self.prefix.sees[kind]
        return by_kind


def as_masks(sees: Mapping[str, Tensor], dtype: torch.dtype) -> Tensor | dict[str, Tensor]:
    """As transformers takes them: to add to the scores, and by kind if its layers differ."""
    never = torch.finfo(dtype).min
    masks = {
        kind: torch.zeros_like(own, dtype=dtype).masked_fill_(~own, never)[:, None]
        for kind, own in sees.items()
    }
    return masks if len(masks) > 1 else masks.popitem()[1]
