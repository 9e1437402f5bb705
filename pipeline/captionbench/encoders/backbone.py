"""A network as a source of region and pooled features. Each library's subclass is in `sources`.

Shapes: N images, R regions, D region width, P pooled width.
"""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor, nn


class Backbone(nn.Module, ABC):
    token_shape: tuple[int, ...] = ()  # the count and width of a photo's image tokens

    def __init__(self, network: Any, grid: int) -> None:
        super().__init__()
        self.network = network
        self.grid = grid

    @abstractmethod
    def map_and_pooled(self, images: Tensor) -> tuple[Tensor, ...]:
        """The last feature map (N, D, height, width), and the classifier's input (N, P).

        A network with a language model also gives the image tokens that it would feed to that.
        """

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Regions (N, R, D), row by row, the pooled vector (N, P), and any image tokens."""
        feature_map, *others = (part.float() for part in self.map_and_pooled(images))
        return self._on_grid(feature_map).flatten(2).transpose(1, 2), *others

    def counted_parameters(self) -> int:
        """Those of the whole classifier, as in Katiyar and Borgohain."""
        return sum(parameter.numel() for parameter in self.network.parameters())

    def save(self, stem: Path) -> Path:
        """Write the weights in a form that `extract.weights` takes, and return their path."""
        state = self.network.state_dict()
        path = stem.with_suffix(".safetensors")
        # Not by `save_file`, whose file only its owner may read.
        path.write_bytes(save({key: one.cpu().contiguous().clone() for key, one in state.items()}))
        return path

    def _on_grid(self, feature_map: Tensor) -> Tensor:
        height, width = feature_map.shape[2:]
        if max(height, width) <= self.grid:
            return feature_map
        shape = (min(height, self.grid), min(width, self.grid))
        if feature_map.is_mps:  # MPS refuses adaptive pooling between sizes that do not divide
            return F.adaptive_avg_pool2d(feature_map.cpu(), shape).to(feature_map.device)
        return F.adaptive_avg_pool2d(feature_map, shape)


def tokens_as_map(tokens: Tensor, declared_prefix: int = 0) -> Tensor:
    """(N, tokens, D) without the class and register tokens, which come first, declared or not."""
    side = math.isqrt(tokens.shape[1] - declared_prefix)
    return tokens[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
