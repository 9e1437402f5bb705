"""Small layers that every decoder uses."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """`nn.Dropout` with its mask from `rand`, which a CPU draws four times faster."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, values: Tensor, mask_shape: tuple[int, ...] | None = None) -> Tensor:
        if not self.training or not self.share:
            return values
        draws = torch.rand(mask_shape or values.shape, device=values.device)
        return values * draws.ge_(self.share).div_(1 - self.share).to(values.dtype)


class FeatureNorm(nn.Module):
    """Put any encoder's features on one scale, so that one recipe suits them all."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.dropout = Dropout(dropout)

    def fit(self, training_features: Tensor) -> None:
        values = _levelled(training_features).flatten(0, -2)
        self.mean.copy_(values.mean(dim=0))
        self.scale.fill_(1 / max(float((values - self.mean).square().mean().sqrt()), 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        values = _levelled(features).sub_(self.mean).mul_(self.scale)
        # One mask per image: neighbouring regions would fill in each other's gaps.
        per_image = (len(values), *[1] * (values.ndim - 2), values.shape[-1])
        return self.dropout(values, per_image)


def _levelled(features: Tensor) -> Tensor:
    """Layer norm by the statistics of an image's mean vector, so that faint regions stay faint."""
    values = features.to(torch.float32, copy=True)
    whole_image = values.mean(dim=1, keepdim=True) if values.ndim == 3 else values
    spread, centre = torch.std_mean(whole_image, dim=-1, correction=0, keepdim=True)
    if values.requires_grad:  # while the encoder is fine-tuned
        return (values - centre) / (spread + 1e-6)
    return values.sub_(centre).div_(spread + 1e-6)
