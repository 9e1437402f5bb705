"""A network that PyTorch runs, in the form that is fastest for its device and precision."""

import copy

import torch
from torch import Tensor, nn

from captionbench.core.hardware import DTYPES, autocast, moved
from captionbench.core.settings import Precision
from captionbench.encoders.folding import fold_gelus, with_faster_convolutions
from captionbench.encoders.preprocessing import Preprocessing


class TorchNetwork:
    """`network` is on `device` already, and `photo` is a batch of one."""

    def __init__(
        self,
        network: nn.Module,
        preprocessing: Preprocessing,
        photo: Tensor,
        device: torch.device,
        precision: Precision,
    ) -> None:
        self._preprocessing, self._device, self._precision = preprocessing, device, precision
        if device.type == "cpu":
            image = preprocessing.normalise(photo)
            network = with_faster_convolutions(network, image, precision == "fp32")
            network = fold_gelus(network, image) if precision == "bf16" else network
        # On a CPU, batches are too small to repay autocast's conversion of the weights for each.
        self._cast = device.type == "cpu" and precision != "fp32"
        self._network = copy.deepcopy(network).to(DTYPES[precision]) if self._cast else network
        for module in self._network.modules():
            if isinstance(module, nn.MultiheadAttention):
                # Else PyTorch copies this matrix for every token: a third of SigLIP's time.
                module.requires_grad_(self._cast)

    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        images = self._preprocessing.normalise(moved(pixels, self._device))
        if self._cast:
            return self._network(images.to(DTYPES[self._precision]))
        with autocast(self._device, self._precision):
            return self._network(images)
