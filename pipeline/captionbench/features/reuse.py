"""A feature file is its own per-photo cache: a new one copies the rows that earlier ones have."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from captionbench.core.errors import warn
from captionbench.datasets.prepared import ImageFile
from captionbench.encoders import probe
from captionbench.features.back_end import rounds_as_openvino
from captionbench.features.cache import FeatureCache
from captionbench.features.records import decisive
from captionbench.features.writing import Batch, arrays_of

PHOTOS_TO_CHECK, ROWS_PER_COPY = 2, 64
# Of the difference to the features' length. Another batch size or CPU moves the last bits.
TOLERANCE = {"fp32": 3e-3, "fp16": 1e-2, "bf16": 5e-2, "int8": 5e-2}


class Reuse:
    """`twin` is an earlier file of just these photos, under the same names, if there is one."""

    def __init__(self, images: Sequence[ImageFile]) -> None:
        self.twin: FeatureCache | None = None
        self._images = images
        self._sources: dict[str, tuple[FeatureCache, str]] = {}  # by a photo's digest

    def consider(
        self,
        cache: FeatureCache,
        record: Mapping[str, Any],
        extract: Callable[[Sequence[ImageFile]], Sequence[np.ndarray]],
    ) -> bool:
        """Take from `cache` if it has `record`, and `extract` gives two of its photos again.

        That catches a changed library or plug-in, which no record shows. Returns whether it took.
        """
        if self.twin or _identity(cache.record) != _identity(record):
            return False
        digests = cache.photo_digests()
        ids = {digest: image for image, digest in digests.items()}
        is_twin = list(digests.items()) == [(image.id, image.sha256) for image in self._images]
        # A file from before the check was recorded gives its rows, but not its record.
        is_twin = is_twin and cache.record.get("no_maps") == record.get("no_maps")
        wanted = self._images if is_twin else self.lacking(self._images)
        if not (useful := [image for image in wanted if image.sha256 in ids]):
            return False
        sample = useful[:: max(1, len(useful) - 1)][:PHOTOS_TO_CHECK]
        stored = _read(cache, [ids[image.sha256] for image in sample])
        pairs = zip(extract(sample), stored, strict=True)
        is_same = all(_agree(new, old, TOLERANCE[record["precision"]]) for new, old in pairs)
        if "probe" in cache.record:  # or a model of these features would refuse this encoder
            is_same = is_same and probe.agree(record["probe"], cache.record["probe"])
        if not is_same:
            warn(f"{record['encoder']} now gives other features than {cache.path} has.")
            return False
        self._sources |= {image.sha256: (cache, ids[image.sha256]) for image in useful}
        self.twin = cache if is_twin else None
        return True

    def lacking(self, images: Sequence[ImageFile]) -> list[ImageFile]:
        return [image for image in images if image.sha256 not in self._sources]

    def merged(self, images: Sequence[ImageFile], extracted: Iterator[Batch]) -> Iterator[Batch]:
        """The features of `images` in their order, given those of the `lacking` ones."""
        left: Batch = [np.empty(0)]
        sources = (self._sources.get(image.sha256, (None, "")) for image in images)
        for cache, run in groupby(sources, key=lambda source: source[0]):
            ids = [image for _, image in run]
            while ids:
                if cache:
                    batch = _read(cache, ids[:ROWS_PER_COPY])
                else:
                    left = left if len(left[0]) else next(extracted)
                    batch = [rows[: len(ids)] for rows in left]
                    left = [rows[len(ids) :] for rows in left]
                yield batch
                ids = ids[len(batch[0]) :]


def _identity(record: Mapping[str, Any]) -> list[object]:
    how = [record.get("precision"), rounds_as_openvino(record), arrays_of(record)]
    return [record.get("encoder"), decisive(record), *how]


def _read(cache: FeatureCache, ids: Sequence[str]) -> Batch:
    return [cache.read(name, ids) for name in arrays_of(cache.record)]


def _agree(new: np.ndarray, old: np.ndarray, tolerance: float) -> bool:
    if new.shape != old.shape:
        return False
    new, old = new.astype(np.float32), old.astype(np.float32)
    return bool(np.linalg.norm(new - old) <= tolerance * np.linalg.norm(old))
