"""One HDF5 file per backbone. docs/formats.md describes the layout."""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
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
            if not written:
                _check_room(partial, record, len(image_ids), regions[0].size + pooled[0].size)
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


def _check_room(path: Path, record: Mapping[str, Any], images: int, values_each: int) -> None:
    needed, free = 2 * images * values_each, shutil.disk_usage(path.parent).free
    if needed > free:
        raise UserError(
            f"The features of {record.get('encoder')} need {needed / 1e9:,.2f} GB, and the disk of "
            f"{path.parent} has {free / 1e9:,.2f} GB free. Free some (`dvc gc -w` drops those of "
            "earlier runs), or lower extract.grid or data.limit."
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
        return self.read_rows(kind, self.rows_of(image_ids))

    def read_rows(self, kind: FeatureKind, rows: np.ndarray) -> np.ndarray:
        features = np.empty((len(rows), *self.image_shape(kind)), np.float16)
        with h5py.File(self.path, "r") as file:
            stored = file["pooled" if kind == "pooled" else "regions"]
            longest = max(1, BYTES_PER_READ * len(stored) // stored.nbytes)
            # Slices, because indexing h5py with a long list is quadratic.
            for places in _runs(rows, longest):
                values = stored[rows[places[0]] : rows[places[-1]] + 1]
                if kind == "region_mean":
                    values = values.mean(axis=1, dtype=np.float32)
                features[places] = values
        return features

    def image_shape(self, kind: FeatureKind) -> tuple[int, ...]:
        if kind == "pooled":
            return (self.pooled_width,)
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
