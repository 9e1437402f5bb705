"""Several encoders' features side by side, as those of one: of a batch, or of whole files.

Shapes: N images, R regions, D an encoder's region width, P its pooled width.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.core.errors import UserError
from captionbench.core.progress import progress_bar
from captionbench.datasets.prepared import ImageFile
from captionbench.features.cache import FeatureCache
from captionbench.features.records import joined_record
from captionbench.features.writing import CacheWriter

IMAGES_AT_ONCE = 32


def join_files(
    label: str,
    caches: Mapping[str, FeatureCache],
    images: Sequence[ImageFile],
    path: Path,
    progress: Path,
    step: str,
) -> None:
    counts = {name: cache.region_shape[0] for name, cache in caches.items()}
    if len(set(counts.values())) > 1 and any(math.isqrt(n) ** 2 != n for n in counts.values()):
        found = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise UserError(
            f"variants.{label} joins encoders whose regions do not lie on one grid ({found}). "
            "Choose encoders with square maps, or with equally many regions."
        )
    ids, record = [one.id for one in images], joined_record([c.record for c in caches.values()])
    writer = CacheWriter(progress, ids, record, [one.sha256 for one in images], step)

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(writer.rows_done, len(ids), IMAGES_AT_ONCE):
            some = ids[start : start + IMAGES_AT_ONCE]
            parts = [(c.read("regions", some), c.read("pooled", some)) for c in caches.values()]
            regions, pooled = side_by_side([list(map(torch.from_numpy, own)) for own in parts])
            bar.update(len(some))
            yield regions.numpy(), pooled.numpy()

    with progress_bar(f"join {label}", len(ids), "image", writer.rows_done) as bar:
        writer.write(batches(), path)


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
