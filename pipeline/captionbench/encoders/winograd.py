"""3 × 3 convolutions in a quarter of the multiplications: F(4 × 4, 3 × 3) of Lavin and Gray (2016).

It is for a CPU in fp32, where PyTorch's own convolution has no such form. In fewer bits, its
rounding would show.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TILE, PATCH = 4, 6  # the sides of a tile of outputs, and of the inputs that it reads
LEAST_CHANNELS = 128  # With fewer, the transforms cost what the products save.
VALUES_AT_ONCE = 1 << 23

_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL_TIMES_24 = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def suits(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and (layer.kernel_size, layer.stride, layer.dilation) == ((3, 3), (1, 1), (1, 1))
        and (layer.padding, layer.padding_mode, layer.groups) == ((1, 1), "zeros", 1)
        and min(layer.in_channels, layer.out_channels) >= LEAST_CHANNELS
    )


class WinogradConv(nn.Module):
    def __init__(self, conv: Any) -> None:
        super().__init__()
        self._into, self._back = _on_both_axes(_INPUT), _on_both_axes(_OUTPUT)
        kernels = conv.weight.permute(2, 3, 1, 0).flatten(0, 1)
        self._kernels = torch.tensordot(_on_both_axes(_KERNEL_TIMES_24) / 24**2, kernels, dims=1)
        self._bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()

    def forward(self, maps: Tensor) -> Tensor:
        count, channels, height, width = maps.shape
        margins = (0, 0, 1, 1 + -width % TILE, 1, 1 + -height % TILE)
        padded = F.pad(maps.permute(0, 2, 3, 1), margins)
        patches = padded.unfold(1, PATCH, TILE).unfold(2, PATCH, TILE)
        rows, columns = patches.shape[1:3]
        tiles = maps.new_empty(count, rows, TILE, columns, TILE, len(self._bias))
        images = max(1, VALUES_AT_ONCE // (rows * columns * channels * PATCH**2))
        for some, place in zip(patches.split(images), tiles.split(images), strict=True):
            spread = self._into @ some.permute(4, 5, 0, 1, 2, 3).reshape(PATCH**2, -1)
            products = spread.view(PATCH**2, -1, channels) @ self._kernels
            found = (self._back @ products.flatten(1)).view(TILE, TILE, *some.shape[:3], -1)
            torch.add(found.permute(2, 3, 0, 4, 1, 5), self._bias, out=place)
        whole = tiles.flatten(3, 4).flatten(1, 2)[:, :height, :width]
        return whole.contiguous().permute(0, 3, 1, 2)


def _on_both_axes(transform: list[list[int]]) -> Tensor:
    matrix = torch.tensor(transform, dtype=torch.float32)
    return torch.kron(matrix, matrix)
