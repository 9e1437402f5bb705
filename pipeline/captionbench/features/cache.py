"""One HDF5 file per backbone. docs/formats.md describes the layout."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

from captionbench.errors import UserError, some_of
from captionbench.storage import StoredFormat, renamed_when_whole

FEATURES = StoredFormat("features", 1)
FeatureKind = Literal["regions", "region_mean", "pooled"]
BYTES_PER_READ = 32 << 20


def write_cache(
    path: Path,
    image_ids: Sequence[str],
    record: Mapping[str, Any],
    batches: Iterable[tuple[np.ndarray, np.ndarray]],
) -> None:
    """Stream batches of (regions, pooled), ordered as `image_ids`. `path` appears when whole."""
    with renamed_when_whole(path) as partial, h5py.File(partial, "w") as file:
        file.attrs.update(FEATURES.header, record=json.dumps(record, sort_keys=True))
        file.create_dataset("image_ids", data=list(image_ids), dtype=h5py.string_dtype())
        written, any_signal = 0, False
        for regions, pooled in batches:
            rows = slice(written, written + len(regions))
            for name, values in (("regions", regions), ("pooled", pooled)):
                with np.errstate(over="ignore"):
                    values = values.astype(np.float16, copy=False)
                any_signal = any_signal or bool(values.any())
                finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
                if not finite.all():
                    raise UserError(
                        f"The features that {record.get('encoder')} gives for "
                        f"{image_ids[rows][finite.argmin()]} overflow half precision or are not "
                        "numbers. Check its weights, or choose another encoder."
                    )
                shape = (len(image_ids), *values.shape[1:])
                file.require_dataset(name, shape, np.float16)[rows] = values
            written = rows.stop
        if written != len(image_ids):
            raise ValueError(f"got features for {written} of {len(image_ids)} images")
        if not any_signal:
            raise UserError(
                f"All features of {record.get('encoder')} are zero in half precision. "
                "Check its weights, or choose another encoder."
            )


class FeatureCache:
    """A reader that holds no open handle, so it is safe to pass to other processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with h5py.File(path, "r") as file:
                FEATURES.check(dict(file.attrs), path)
                self.record: dict[str, Any] = json.loads(file.attrs["record"])
                self.image_ids: list[str] = list(file["image_ids"].asstr()[:])
                self.region_shape: tuple[int, int] = file["regions"].shape[1:]
                self.pooled_width: int = file["pooled"].shape[1]
        except (OSError, KeyError, ValueError) as error:
            raise FEATURES.unreadable(path, error) from error

    def read(self, kind: FeatureKind, image_ids: Sequence[str]) -> np.ndarray:
        """Half-precision features of these images, in their order."""
        rows = self._rows(image_ids)
        with h5py.File(self.path, "r") as file:
            stored = file["pooled" if kind == "pooled" else "regions"]
            shape = stored.shape[1:] if kind == "regions" else stored.shape[-1:]
            features = np.empty((len(rows), *shape), np.float16)
            # Slices of neighbouring rows, because indexing h5py with a long list is quadratic.
            block_of = rows // max(1, BYTES_PER_READ * len(stored) // stored.nbytes)
            for block in np.unique(block_of):
                places = np.flatnonzero(block_of == block)
                wanted = rows[places]
                values = stored[wanted.min() : wanted.max() + 1][wanted - wanted.min()]
                if kind == "region_mean":
                    values = values.mean(axis=1, dtype=np.float32)
                features[places] = values
        return features

    def _rows(self, image_ids: Sequence[str]) -> np.ndarray:
        row_of = {image: row for row, image in enumerate(self.image_ids)}
        if missing := [image for image in image_ids if image not in row_of]:
            raise UserError(
                f"{self.path} has no features for {some_of(missing)}: it was made from other "
                "images. Run `dvc repro` to extract them."
            )
        return np.array([row_of[image] for image in image_ids], dtype=np.int64)
