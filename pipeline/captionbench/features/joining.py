"""The feature file of encoders side by side, made from the file of each."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from captionbench.core.errors import UserError
from captionbench.core.progress import progress_bar
from captionbench.datasets.prepared import ImageFile
from captionbench.encoders.side_by_side import side_by_side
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
