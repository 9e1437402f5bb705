"""An encoder set up to run as fast as its device safely allows."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from captionbench.core.hardware import DTYPES, autocast, moved, pick_precision
from captionbench.core.settings import Precision
from captionbench.encoders.folding import fold_batch_norms, fold_gelus, with_faster_convolutions
from captionbench.encoders.loading import Encoder, explaining_bad_size

LEAST_COSINE_TO_FP32 = 0.99


class FastEncoder:
    """Batch norm folded, channels-last, and in reduced precision if `sample` shows that is safe."""

    @torch.no_grad()
    def __init__(
        self, encoder: Encoder, sample: Tensor, device: torch.device, precision: Precision = "auto"
    ) -> None:
        self.device = device
        self._preprocessing = encoder.preprocessing
        images = self._normalise(sample)
        with explaining_bad_size(encoder.record["encoder"], sample.shape[1]):
            exact = fold_batch_norms(encoder.backbone.to(device), images[:2])
        for module in exact.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)

        self._use(exact, pick_precision(device, precision), images[:1])
        # Image by image, so that the check needs no more memory than the smallest batch.
        agreement = (self._agrees(exact, image) for image in images.split(1))
        if precision == "auto" and self.precision != "fp32" and not all(agreement):
            self._use(exact, "fp32", images[:1])

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Regions and pooled features of N × H × W × 3 bytes."""
        return self._run(self._normalise(pixels))

    def _use(self, exact: nn.Module, precision: Precision, sample: Tensor) -> None:
        self.precision = precision
        if self.device.type == "cpu":
            exact = with_faster_convolutions(exact, sample, precision == "fp32")
            exact = fold_gelus(exact, sample) if precision == "bf16" else exact
        # On a CPU, batches are too small to repay autocast's conversion of the weights for each.
        self._cast = self.device.type == "cpu" and precision != "fp32"
        self._network = copy.deepcopy(exact).to(DTYPES[precision]) if self._cast else exact
        for module in self._network.modules():
            if isinstance(module, nn.MultiheadAttention):
                # Else PyTorch copies this matrix for every token: a third of SigLIP's time.
                module.requires_grad_(self._cast)

    def _normalise(self, pixels: Tensor) -> Tensor:
        return self._preprocessing.normalise(moved(pixels, self.device))

    def _run(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if self._cast:
            return self._network(images.to(DTYPES[self.precision]))
        with autocast(self.device, self.precision):
            return self._network(images)

    def _agrees(self, exact: nn.Module, images: Tensor) -> bool:
        try:
            reduced = self._run(images)
        except RuntimeError:  # a layer with no kernel in this precision
            return False
        return all(
            F.cosine_similarity(got.flatten(1), want.flatten(1)).min() >= LEAST_COSINE_TO_FP32
            for got, want in zip(reduced, exact(images), strict=True)
        )
