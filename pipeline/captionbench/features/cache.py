"""One HDF5 file per backbone. docs/formats.md describes the layout."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import h5py
import numpy as np

from captionbench.core.errors import UserError, some_of
from captionbench.features.writing import FEATURES, Batch, CacheWriter, arrays_of

FeatureKind = Literal["regions", "region_mean", "pooled", "tokens"]
BYTES_PER_READ = 32 << 20


def write_cache(
    path: Path,
    image_ids: Sequence[str],
    record: Mapping[str, Any],
    batches: Iterable[Batch],
) -> None:
    """Stream batches of (regions, pooled), ordered as `image_ids`. `path` appears when whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", path.name, path.parent) as scratch:
        CacheWriter(Path(scratch), image_ids, record).write(batches, path)


class FeatureCache:
    """A reader that holds no open handle, so it is safe to pass to other processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with h5py.File(path, "r") as file:
                FEATURES.check(dict(file.attrs), path)
                self.record: dict[str, Any] = json.loads(file.attrs["record"])
                self.step: str = file.attrs.get("step", "")
                self.image_ids: list[str] = list(file["image_ids"].asstr()[:])
                self.region_shape: tuple[int, int] = file["regions"].shape[1:]
                self.pooled_width: int = file["pooled"].shape[1]
        except (OSError, KeyError, ValueError) as error:
            raise FEATURES.unreadable(path, error) from error

    def photo_digests(self) -> dict[str, str]:
        """Each photo's SHA-256, where the cache records them."""
        with h5py.File(self.path, "r") as file:
            digests = file["image_sha256"].asstr()[:] if "image_sha256" in file else []
            return dict(zip(self.image_ids, digests, strict=False))

    def row_digests(self) -> dict[str, str]:
        """Of each image's features, which are what a model's key holds."""
        digests: list[str] = []
        with h5py.File(self.path, "r") as file:
            regions, pooled = file["regions"], file["pooled"]
            rows = max(1, BYTES_PER_READ * len(regions) // regions.nbytes)
            for start in range(0, len(regions), rows):
                pairs = zip(
                    regions[start : start + rows], pooled[start : start + rows], strict=True
                )
                digests += (sha256(a.tobytes() + b.tobytes()).hexdigest()[:32] for a, b in pairs)
        return dict(zip(self.image_ids, digests, strict=True))

    def read(self, kind: FeatureKind, image_ids: Sequence[str]) -> np.ndarray:
        """Half-precision features of these images, in their order."""
        return self.read_rows(kind, self.rows_of(image_ids))

    def read_rows(self, kind: FeatureKind, rows: np.ndarray) -> np.ndarray:
        features = np.empty((len(rows), *self.image_shape(kind)), np.float16)
        with h5py.File(self.path, "r") as file:
            stored = file["regions" if kind == "region_mean" else kind]
            longest = max(1, BYTES_PER_READ * len(stored) // stored.nbytes)
            # Slices, because indexing h5py with a long list is quadratic.
            for places in _runs(rows, longest):
                values = stored[rows[places[0]] : rows[places[-1]] + 1]
                if kind == "region_mean":
                    values = values.mean(axis=1, dtype=np.float32)
                features[places] = values
        return features

    @property
    def widths(self) -> dict[str, int]:
        """By array."""
        return {name: self.image_shape(name)[-1] for name in arrays_of(self.record)}

    def image_shape(self, kind: FeatureKind) -> tuple[int, ...]:
        if kind == "pooled":
            return (self.pooled_width,)
        if kind == "tokens":
            return tuple(self.record["image_tokens"])
        return self.region_shape if kind == "regions" else self.region_shape[1:]

    def rows_of(self, image_ids: Sequence[str]) -> np.ndarray:
        if missing := [image for image in image_ids if image not in self._row_of]:
            raise UserError(
                f"{self.path} has no features for {some_of(missing)}: it was made from other "
                "images. Run `dvc repro` to extract them."
            )
        return np.array([self._row_of[image] for image in image_ids], dtype=np.int64)

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {image: row for row, image in enumerate(self.image_ids)}


def _runs(rows: np.ndarray, longest: int) -> list[np.ndarray]:
    """Places in `rows`, in groups whose rows follow one another in the file."""
    places = np.argsort(rows, kind="stable")
    in_order = rows[places]
    starts_a_run = (np.diff(in_order) != 1) | (in_order[1:] % longest == 0)
    return np.split(places, np.flatnonzero(starts_a_run) + 1) if len(rows) else []
