"""A timm classifier as a source of region and pooled features.

Shapes: N images, R regions, D region width, P pooled width.
"""

import math
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from captionbench.errors import UserError

MOST_CLASS_TOKENS = 2


class Backbone(nn.Module):
    def __init__(self, network: Any, grid: int) -> None:
        super().__init__()
        self.network = network
        self.grid = grid

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Regions (N, R, D), row by row, and the vector (N, P) that the classifier would read."""
        features = self.network.forward_features(images)
        pooled = self.network.forward_head(features, pre_logits=True)
        feature_map = self._as_map(features, images).float()
        if pooled.ndim == 4:  # a classifier that is a convolution
            pooled = pooled.mean((2, 3))
        return self._on_grid(feature_map).flatten(2).transpose(1, 2), pooled.float()

    def _as_map(self, features: Tensor | list[Tensor], images: Tensor) -> Tensor:
        """N × D × height × width, from any of the layouts that timm's families return."""
        # A few families return several outputs, or class tokens alone, and need a second pass.
        unusual = not isinstance(features, Tensor) or (
            features.ndim == 3 and features.shape[1] <= MOST_CLASS_TOKENS
        )
        if unusual and hasattr(self.network, "forward_intermediates"):
            return self.network.forward_intermediates(images, indices=1, intermediates_only=True)[0]
        if not isinstance(features, Tensor):  # tokens of each branch
            features = max(features, key=lambda branch: branch.shape[-1])
        if features.ndim == 4:
            width = self.network.num_features
            channels_last = getattr(self.network, "output_fmt", None) == "NHWC" or (
                features.shape[1] != width and features.shape[3] == width
            )
            return features.permute(0, 3, 1, 2) if channels_last else features
        if features.ndim != 3:
            raise UserError("This encoder gives no features per region. Choose another encoder.")
        # Class and register tokens come first. Some families do not declare theirs.
        side = math.isqrt(features.shape[1] - getattr(self.network, "num_prefix_tokens", 0))
        return features[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))

    def _on_grid(self, feature_map: Tensor) -> Tensor:
        height, width = feature_map.shape[2:]
        if max(height, width) <= self.grid:
            return feature_map
        if feature_map.is_mps:  # MPS refuses adaptive pooling between sizes that do not divide
            feature_map = feature_map.cpu()
        return F.adaptive_avg_pool2d(feature_map, (min(height, self.grid), min(width, self.grid)))
