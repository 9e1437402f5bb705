"""All of a photo's captions as one sequence, so that they share one reading of the photo.

The sequence is a tree, in which captions that begin alike share those tokens. Each token sees the
prefix and its own ancestors, at the position that it would have in a caption alone. The root is the
prefix's last token once more, which predicts each caption's first.

Shapes: N photos, P tokens of the prefix, L tokens of a sequence, C of all captions, W width.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.core.hardware import moved
from captionbench.decoders.contract import Tokens
from captionbench.decoders.pretrained.prefix import Prefix
from captionbench.decoders.pretrained.reading import Reading

ROUND_LENGTH = 4  # A CPU compiles kernels for each new shape.


@dataclass(frozen=True)
class Packed:
    prefix: Prefix
    numbers: Tensor  # (N, L)
    lineage: Tensor  # (N, L, L), whether the second token is the first or one of its ancestors
    targets: Tensor  # (C,)
    predictors: Tensor  # (C,) the place in the flat batch whose output predicts each target

    @classmethod
    def of(cls, prefix: Prefix, captions: Tokens) -> Self:
        trees = list(map(_tree, captions))
        length = 1 + max(len(nodes) for nodes, _ in trees)
        length += -length % ROUND_LENGTH
        numbers = np.zeros((len(trees), length), np.int64)
        lineage = np.tile(np.eye(length, dtype=bool), (len(trees), 1, 1))
        for photo, (nodes, _) in enumerate(trees):
            for (parent, token), place in nodes.items():
                numbers[photo, place] = token
                lineage[photo, place] |= lineage[photo, parent]
        targets = [token for own in captions for caption in own for token in caption]
        predictors = [n * length + place for n, (_, own) in enumerate(trees) for place in own]
        arrays = numbers, lineage, np.array(targets, np.int64), np.array(predictors, np.int64)
        return cls(prefix, *(moved(torch.from_numpy(a), prefix.numbers.device) for a in arrays))

    def outputs(self, photos: Reading) -> Tensor:
        """(C, W): what the language model makes of the token before each target."""
        embeddings = torch.cat([photos.last_input, photos.embedded(self.numbers[:, 1:])], dim=1)
        steps = self.lineage.sum(dim=2) - 1
        positions = self.prefix.positions[..., -1:] + steps
        hidden = photos.read(embeddings, positions, self._sees(steps))
        return hidden.flatten(0, 1).index_select(0, self.predictors)

    def _sees(self, steps: Tensor) -> dict[str, Tensor]:
        """(N, L, P + L). `steps` (N, L) count from the root."""
        size = len(self.prefix)
        sees = F.pad(self.lineage, (size, 0), value=True)
        sees[:, :, size - 1] = False  # The root stands in for it.
        of_prefix = torch.arange(1 - size, 1, device=steps.device).expand(len(steps), -1)
        distances = steps[:, :, None] - torch.cat([of_prefix, steps], dim=1)[:, None]
        return self.prefix.within_windows(sees, distances)


def _tree(captions: Sequence[Sequence[int]]) -> tuple[dict[tuple[int, int], int], list[int]]:
    """Each node's place by its parent's place and its token, and the place before each target.

    The root's place is 0. A caption's last token is only predicted, and so has none.
    """
    nodes: dict[tuple[int, int], int] = {}
    predictors: list[int] = []
    for caption in captions:
        predictors.append(0)
        for token in caption[:-1]:
            predictors.append(nodes.setdefault((predictors[-1], token), len(nodes) + 1))
    return nodes, predictors
