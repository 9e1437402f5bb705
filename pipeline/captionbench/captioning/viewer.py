"""An encoder that makes, of new photos, the features that a cache would hold."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import Encoder
from captionbench.features.cache import FeatureKind
from captionbench.features.extraction import encoded
from captionbench.hardware import pick_precision
from captionbench.settings import Precision


class Viewer:
    """`record` is that of the features that a model was trained on."""

    def __init__(self, encoder: Encoder, record: Mapping[str, Any], device: torch.device) -> None:
        self.preprocessing = encoder.preprocessing
        self._encoder, self._device = encoder, device
        # The training features' precision, unless this device would only emulate it.
        native = pick_precision(device)
        self._precision: Precision = native if native == record.get("precision") else "fp32"
        self._fast: FastEncoder | None = None

    def features(self, pixels: Tensor) -> dict[FeatureKind, Tensor]:
        """In half precision, as the cache gives them."""
        if self._fast is None:
            self._fast = FastEncoder(self._encoder, pixels, self._device, self._precision)
        regions, pooled = map(torch.cat, zip(*encoded(self._fast, [pixels]), strict=True))
        means = regions.float().mean(dim=1).half()
        return {"regions": regions, "region_mean": means, "pooled": pooled}
