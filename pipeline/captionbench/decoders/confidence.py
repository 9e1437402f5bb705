"""How far a caption can be trusted, from 0 to 1. docs/captioning.md gives the method.

Shapes: N photos, D the width of a pooled vector, K directions, V words, C centres.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

PREFIX = "confidence/"  # of its tensors in a model's file
Words = Sequence[str]


@dataclass(frozen=True)
class Gauge:
    """It holds only means over many training photos, and nothing of any one."""

    words: Sequence[str]
    rarities: Tensor  # (V,)
    mean: Tensor  # (D,)
    directions: Tensor  # (D, K)
    to_words: Tensor  # (K + 1, V), the last row being the constant
    centres: Tensor  # (C, D)
    usual_likeness: Tensor  # the median and the 5th percentile, among photos that it has not seen
    weights: Tensor  # of the two signs, and a constant
    validated: Tensor  # (photos, 2): each validation photo's confidence and CIDEr

    def confidence(self, pooled: Tensor, captions: Sequence[Words], fluency: Tensor) -> Tensor:
        """(N,). `fluency` is each caption's mean log probability for a token."""
        signs = self.signs(pooled, captions, fluency)
        return torch.sigmoid(signs @ self.weights[:2] + self.weights[2]) * self.familiarity(pooled)

    def signs(self, pooled: Tensor, captions: Sequence[Words], fluency: Tensor) -> Tensor:
        """(N, 2): the fluency, and how well the words agree with those that the photo suggests."""
        suggested = self.placed(pooled) @ self.to_words.float()
        return torch.stack([fluency, (suggested * self.bags(captions)).sum(dim=1)], dim=1)

    def familiarity(self, pooled: Tensor) -> Tensor:
        """Near 1 for 19 in 20 of the data's own photos, and falling to 0 just beyond them."""
        median, low = self.usual_likeness
        return torch.sigmoid(2 + 10 * (self.likeness(pooled) - low) / (median - low).clamp(1e-3))

    def likeness(self, pooled: Tensor) -> Tensor:
        return (F.normalize(pooled.float()) @ self.centres.T).amax(dim=1)

    def placed(self, pooled: Tensor) -> Tensor:
        """(N, K + 1)."""
        return F.pad(F.normalize(pooled.float() - self.mean) @ self.directions, (0, 1), value=1)

    def bags(self, texts: Sequence[Words]) -> Tensor:
        """(N, V): tf-idf vectors of unit length."""
        places = {word: place for place, word in enumerate(self.words)}
        counts = torch.zeros(len(texts), len(places))
        for row, text in zip(counts, texts, strict=True):
            own = Counter(places[word] for word in text if word in places)
            row[list(own)] = torch.tensor(list(own.values()), dtype=row.dtype)
        return F.normalize(counts * self.rarities)

    def tensors(self) -> dict[str, Tensor]:
        return {PREFIX + field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @classmethod
    def taken_from(cls, tensors: dict[str, Tensor], description: Mapping[str, Any]) -> Self | None:
        """Of a model's file. What is left in `tensors` is the decoder's."""
        if "confidence_words" not in description:
            return None
        own = (tensors.pop(PREFIX + field.name) for field in fields(cls)[1:])
        return cls(description["confidence_words"], *own)
