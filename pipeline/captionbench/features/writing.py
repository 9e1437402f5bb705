"""Fill a feature cache, in a way that can be stopped at any moment and taken up again.

HDF5 lays out the whole file first, and is closed. The values then go into their places as plain
bytes, so no kill or full disk can damage its structure. A journal lists each batch's checksum.
"""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from captionbench.core.disk import check_room
from captionbench.core.errors import UserError
from captionbench.core.storage import StoredFormat, content_digest, link_or_copy

FEATURES = StoredFormat("features", 1)
HALF = np.dtype("<f2")
Batch = Sequence[np.ndarray]  # some rows of each array


def arrays_of(record: Mapping[str, Any]) -> tuple[Any, ...]:
    """The names of a file's arrays, in the order in which its encoder gives them."""
    return ("regions", "pooled", *(["tokens"] if "image_tokens" in record else []))


class CacheWriter:
    """`rows_done` are the images that an earlier writer of the same cache left in `folder`.

    `photo_digests` are optional, and let a reader tell which photos the features are of. So is
    `step`, which says what a run made the file for.
    """

    def __init__(
        self,
        folder: Path,
        image_ids: Sequence[str],
        record: Mapping[str, Any],
        photo_digests: Sequence[str] = (),
        step: str = "",
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file, self._journal = folder / "features.partial", folder / "features.journal"
        self._ids, self._record, self._digests = list(image_ids), record, list(photo_digests)
        self._header = {**FEATURES.header, **({"step": step} if step else {})}
        self._identity = content_digest([self._header, self._ids, record, self._digests])
        self._places: list[tuple[int, int]] = []  # each array's offset, and its bytes an image
        self._lines, self._any_signal, self.rows_done = [self._identity], False, 0
        with suppress(OSError, ValueError, KeyError):  # What cannot be verified is done again.
            self._verify_earlier_work()

    def write(self, batches: Iterable[Batch], path: Path) -> None:
        """The batches are those from `rows_done` on. `path` appears when all are there."""
        with self._journal.open("w", encoding="ascii", buffering=1) as journal:
            print(*self._lines, sep="\n", file=journal)
            for batch in batches:
                arrays = [self._as_half(values) for values in batch]
                if not self.rows_done:
                    self._lay_out(arrays)
                checksum = self._put(arrays)
                print(self.rows_done, checksum, file=journal)
        if self.rows_done != len(self._ids):
            raise ValueError(f"got features for {self.rows_done} of {len(self._ids)} images")
        if not self._any_signal:
            raise UserError(
                f"All features of {self._record.get('encoder')} are zero in half precision. "
                "Check its weights, or choose another encoder."
            )
        link_or_copy(self._file, path)

    def _as_half(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(values, HALF)
        finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if not finite.all():
            raise UserError(
                f"The features that {self._record.get('encoder')} gives for "
                f"{self._ids[self.rows_done + finite.argmin()]} overflow half precision or are not "
                "numbers. Check its weights, or choose another encoder."
            )
        return values

    def _lay_out(self, arrays: Sequence[np.ndarray]) -> None:
        self._file.unlink(missing_ok=True)  # which may be linked to a finished cache
        self._check_room(len(self._ids) * sum(values[0].nbytes for values in arrays))
        with h5py.File(self._file, "w") as file:
            file.attrs.update(self._header, record=json.dumps(self._record, sort_keys=True))
            file.create_dataset("image_ids", data=self._ids, dtype=h5py.string_dtype())
            if self._digests:
                file.create_dataset("image_sha256", data=self._digests, dtype="S64")
            for name, values in zip(arrays_of(self._record), arrays, strict=True):
                # Writing its last row has HDF5 give an array its place.
                file.create_dataset(name, (len(self._ids), *values.shape[1:]), HALF)[-1] = 0
        self._find_places()

    def _check_room(self, needed: int) -> None:
        remedy = (
            "Free some (`captionbench clean`, then `dvc gc -w`, drop the features of earlier "
            "runs), or lower extract.grid or data.limit."
        )
        check_room(f"Extracting {self._record.get('encoder')}", needed, self._file.parent, remedy)

    def _find_places(self) -> None:
        with h5py.File(self._file, "r") as file:
            stored = [file[name] for name in arrays_of(self._record)]
            self._places = [(one.id.get_offset(), one.nbytes // len(one)) for one in stored]

    def _put(self, arrays: Sequence[np.ndarray]) -> int:
        rows, checksum = len(arrays[0]), 0
        with self._file.open("r+b") as file:
            for values, (offset, row_bytes) in zip(arrays, self._places, strict=True):
                if values.nbytes != rows * row_bytes or self.rows_done + rows > len(self._ids):
                    raise ValueError(f"a batch of shape {values.shape} does not fit the cache")
                file.seek(offset + self.rows_done * row_bytes)
                file.write(values.data)
                checksum = zlib.crc32(values.data, checksum)
        self._any_signal = self._any_signal or any(values.any() for values in arrays)
        self.rows_done += rows
        return checksum

    def _verify_earlier_work(self) -> None:
        identity, *lines = self._journal.read_text(encoding="ascii").splitlines()
        if identity != self._identity or not lines:
            return
        self._find_places()
        with self._file.open("rb") as file:
            for line in lines:
                stop, expected = map(int, line.split())
                checksum, any_signal = 0, self._any_signal
                for offset, row_bytes in self._places:
                    file.seek(offset + self.rows_done * row_bytes)
                    values = file.read(max(0, stop - self.rows_done) * row_bytes)
                    checksum = zlib.crc32(values, checksum)
                    any_signal = any_signal or bool(np.frombuffer(values, HALF).any())
                if checksum != expected:
                    return
                self._lines.append(line)
                self.rows_done, self._any_signal = stop, any_signal
