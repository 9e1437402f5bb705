"""The files that new captions go to as they come. What a person wrote in them stays."""

from collections import Counter
from collections.abc import Collection
from functools import cache
from pathlib import Path
from time import monotonic

from captionbench.core.errors import UserError
from captionbench.core.named_outputs import check_writable
from captionbench.core.storage import write_text
from captionbench.datasets.draft_table import SUFFIXES, DraftTable
from captionbench.datasets.drafts import SIDECAR_TABLE, is_unchecked
from captionbench.datasets.names import has_photo_suffix
from captionbench.datasets.readers.sidecars import SUFFIXES as SIDECAR_SUFFIXES
from captionbench.datasets.text_files import read_text

SHARE_OF_TIME_TO_SAVE = 0.05


class Sidecars:
    """A .txt beside each photo, and in each folder the table that tells which are drafts."""

    def __init__(self, photos: Collection[Path], least: float, renew: bool) -> None:
        self._tables = {}
        for folder in {photo.parent for photo in photos}:
            check_writable(folder.resolve(), "--sidecars")
            self._tables[folder] = DraftTable(folder / SIDECAR_TABLE, least, renew)
        self._stems = cache(_stems_in)
        self._waiting: dict[Path, tuple[str, float]] = {}

    def wants(self, photo: Path) -> bool:
        table = self._tables[photo.parent]
        rows, texts = table.rows_of(photo), [text for text in self._texts(photo) if text.strip()]
        if not all(any(is_unchecked(text, row) for row in rows) for text in texts):
            return False
        is_missing = not texts and any(row.get("caption") for row in rows)
        return is_missing or table.wants(photo)

    def add(self, photo: Path, caption: str, confidence: float) -> None:
        self._waiting[photo] = caption, confidence

    def save(self) -> None:
        """In an order that leaves no draft without its mark, wherever it is stopped."""
        due = {photo: own for photo, own in self._waiting.items() if self.wants(photo)}
        for photo, own in due.items():
            self._file(photo).unlink(missing_ok=True)
            self._tables[photo.parent].add(photo, *own)
        for table in self._tables.values():
            table.save(is_own=True)
        for photo, (caption, _) in due.items():
            if caption:
                write_text(self._file(photo), f"{caption}\n")
        self._waiting = {}

    def _file(self, photo: Path) -> Path:
        is_shared = self._stems(photo.parent)[photo.stem] > 1
        return photo.with_name(f"{photo.name if is_shared else photo.stem}.txt")

    def _texts(self, photo: Path) -> list[str]:
        """Of all the files that training would take for this photo's."""
        names = (name + end for name in (photo.stem, photo.name) for end in SIDECAR_SUFFIXES)
        return [read_text(file) for file in map(photo.with_name, names) if file.is_file()]


class Drafting:
    """For the table `out`, for sidecars, or both. `least` and `renew` are as in `DraftTable`."""

    def __init__(
        self, photos: Collection[Path], out: Path | None, sidecars: bool, least: float, renew: bool
    ) -> None:
        self._files: list[DraftTable | Sidecars] = [_table_at(out, least, renew)] if out else []
        if sidecars:
            self._files.append(Sidecars(photos, least, renew))
        self._next_save = 0.0

    def wants(self, photo: Path) -> bool:
        return any(one.wants(photo) for one in self._files)

    def add(self, photo: Path, caption: str, confidence: float) -> None:
        """A file is written whole, so a large one is saved less often."""
        for one in self._files:
            one.add(photo, caption, confidence)
        if (started := monotonic()) >= self._next_save:
            self.save()
            self._next_save = started + (monotonic() - started) / SHARE_OF_TIME_TO_SAVE

    def save(self) -> None:
        for one in self._files:
            one.save()


def _table_at(path: Path, least: float, renew: bool) -> DraftTable:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise UserError(f"--out {path} is no {' or '.join(SUFFIXES)} file. Name one.")
    check_writable(path.resolve().parent, f"--out {path}")
    return DraftTable(path, least, renew)


def _stems_in(folder: Path) -> Counter[str]:
    return Counter(file.stem for file in folder.iterdir() if has_photo_suffix(file.name))
