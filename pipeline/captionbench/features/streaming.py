"""Features that stay on disk until a batch needs them, and the choice of where to hold them."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from captionbench.core.prefetch import prefetched
from captionbench.features.cache import BYTES_PER_READ, FeatureCache, FeatureKind


class StreamedFeatures:
    """Indexed and split like the tensor of these images' features. It holds no open file."""

    def __init__(self, cache: FeatureCache, kind: FeatureKind, image_ids: Sequence[str]) -> None:
        self._cache, self._kind, self._rows = cache, kind, cache.rows_of(image_ids)
        self.shape = torch.Size((len(image_ids), *cache.image_shape(kind)))
        self.nbytes = self.shape.numel() * torch.float16.itemsize

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, images: slice | np.ndarray) -> Tensor:
        return torch.from_numpy(self._cache.read_rows(self._kind, self._rows[images]))

    def split(self, size: int) -> Iterator[Tensor]:
        parts = (slice(start, start + size) for start in range(0, len(self), size))
        return prefetched(self.__getitem__, parts, threads=1)

    def load(self, device: torch.device) -> Tensor:
        """In parts, so that a GPU can take more than the host's memory would."""
        whole = torch.empty(self.shape, dtype=torch.float16, device=device)
        size = max(1, BYTES_PER_READ * len(self) // self.nbytes)
        for place, part in zip(whole.split(size), self.split(size), strict=True):
            place.copy_(part)
        return whole


Features = Tensor | StreamedFeatures


def held_where_they_fit(
    splits: Sequence[StreamedFeatures], device: torch.device, memory_bytes: float
) -> list[Features]:
    """Each on the GPU, else in what the earlier ones leave of `memory_bytes`, else on disk."""
    held: list[Features] = []
    for features in splits:
        if device.type == "cuda" and features.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
            held.append(features.load(device))
        elif features.nbytes <= memory_bytes:
            held.append(features.load(torch.device("cpu")))
            memory_bytes -= features.nbytes
        else:
            held.append(features)
    return held
