"""Small layers that every decoder uses."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """`nn.Dropout` with its mask from `rand`, which a CPU draws four times faster."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.share:
            return values
        draws = torch.rand(values.shape, device=values.device)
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
        values = training_features.float()
        gain, shift = _levelling(values)
        values = torch.addcmul(shift, values, gain).flatten(0, -2)
        self.mean.copy_(values.mean(dim=0))
        self.scale.fill_(1 / max(float((values - self.mean).square().mean().sqrt()), 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        """All steps are worked out for each image first, so that the regions are passed once."""
        values = features.to(torch.float32, copy=True)
        gain, shift = _levelling(values)
        # One mask per image: neighbouring regions would fill in each other's gaps.
        kept = self.dropout(self.scale.expand(*gain.shape[:-1], -1))
        gain, shift = gain * kept, (shift - self.mean) * kept
        # They have a gradient while the encoder is fine-tuned.
        return torch.addcmul(shift, values, gain, out=None if values.requires_grad else values)


def _levelling(values: Tensor) -> tuple[Tensor, Tensor]:
    """The gain and shift of a layer norm by each image's mean vector: faint regions stay faint."""
    whole_image = values.mean(dim=1, keepdim=True) if values.ndim == 3 else values
    spread, centre = torch.std_mean(whole_image, dim=-1, correction=0, keepdim=True)
    gain = 1 / (spread + 1e-6)
    return gain, -centre * gain
