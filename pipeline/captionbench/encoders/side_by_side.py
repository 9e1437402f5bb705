"""Several encoders' features side by side, as those of one.

Shapes: N images, R regions, D an encoder's region width, P its pooled width.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def side_by_side(parts: Sequence[Sequence[Tensor]]) -> tuple[Tensor, Tensor]:
    """From each encoder's regions (N, R, D) and pooled vector (N, P), those of all, in halves."""
    if len(parts) == 1:
        return parts[0][0], parts[0][1]
    most = max(regions.shape[1] for regions, _ in parts)
    return (
        torch.cat([_on_grid(_levelled(regions), most) for regions, _ in parts], dim=2).half(),
        torch.cat([_levelled(pooled) for _, pooled in parts], dim=1).half(),
    )


def _levelled(features: Tensor) -> Tensor:
    """Each photo's on one scale, or the encoder with the larger numbers would drown the others."""
    values = features.float()
    size = values.square().mean(dim=tuple(range(1, values.ndim)), keepdim=True).sqrt()
    return values / size.clamp(min=1e-12)


def _on_grid(regions: Tensor, count: int) -> Tensor:
    """A coarser map is stretched, so that a region is the same part of the photo for all."""
    if regions.shape[1] == count:
        return regions
    as_map = regions.mT.unflatten(2, (math.isqrt(regions.shape[1]), -1))
    return F.interpolate(as_map, math.isqrt(count), mode="bilinear").flatten(2).mT
