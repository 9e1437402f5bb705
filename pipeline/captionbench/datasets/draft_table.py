"""A .csv or .jsonl file that a model's captions are added to, and that people edit."""

import csv
import io
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from captionbench.core.errors import UserError
from captionbench.core.storage import as_cell, renamed_when_whole
from captionbench.datasets.drafts import COLUMNS, is_unchecked, mark_of
from captionbench.datasets.names import comparable, file_name, stem
from captionbench.datasets.readers.delimited import DELIMITERS, rows_of
from captionbench.datasets.readers.entries import cell_text
from captionbench.datasets.text_files import filled_lines, read_text

SUFFIXES = (".csv", ".jsonl")
Row = dict[Any, Any]


class DraftTable:
    """Rows name their photos by the path from the file's folder. Other columns are kept.

    A row that was left empty is filled once its confidence is `least` or more. With `renew`, all
    drafts are written again.
    """

    def __init__(self, path: Path, least: float = 0.0, renew: bool = False) -> None:
        self.path, self._least, self._renew = path, least, renew
        self._folder = path.absolute().parent.resolve()
        self._waiting: dict[Path, tuple[str, float]] = {}
        self._stamp: tuple[int, int] | None
        self._encoding: str
        self._read()

    def rows_of(self, photo: Path) -> list[Row]:
        """A name that leads to no file may lack leading folders or its suffix, as in training."""
        name = comparable(self._name(photo))

        def is_of_it(row: Row) -> bool:
            given = cell_text(row.get("image")).replace("\\", "/")
            if (file := self._folder / given).is_file():
                return file.name == photo.name and file.parent.samefile(photo.parent)
            own, whole = f"/{comparable(given)}", f"/{name}"
            return own.endswith(whole) or any(
                one.endswith(own) for one in (whole, whole.rpartition(".")[0])
            )

        keys = {file_name(name), stem(name)}
        return [row for key in keys for row in self._by_file_name.get(key, ()) if is_of_it(row)]

    def wants(self, photo: Path) -> bool:
        return all(map(self._is_open, self.rows_of(photo)))

    def add(self, photo: Path, caption: str, confidence: float) -> None:
        self._waiting[photo] = caption, confidence

    def save(self, is_own: bool = False) -> None:
        """A file that was edited in the meantime is read again first.

        One that `is_own` only describes other files, so any of its rows may be replaced.
        """
        if not self._waiting:
            return
        if self._stamp != self._stamp_now():
            self._read()
        for photo, (caption, confidence) in self._waiting.items():
            if is_own or self.wants(photo):
                row = next(iter(self.rows_of(photo)), None) or self._new(
                    {"image": self._name(photo)}
                )
                row.update(
                    caption=caption if self._is_json else as_cell(caption),
                    confidence=confidence,
                    checked="",
                    draft=mark_of(caption),
                )
        with renamed_when_whole(self.path.resolve()) as partial:
            partial.write_text(self._text(), self._encoding, "backslashreplace", newline="")
        self._waiting, self._stamp = {}, self._stamp_now()

    def _is_open(self, row: Row) -> bool:
        caption = cell_text(row.get("caption"))
        if not is_unchecked(caption, row):
            # A draft that somebody has deleted stays deleted.
            return not caption and not cell_text(row.get("draft"))
        try:
            confidence = float(cell_text(row.get("confidence")).replace(",", "."))
        except ValueError:
            return True
        return self._renew or (not caption and confidence >= self._least)

    def _name(self, photo: Path) -> str:
        whole = photo.absolute().parent.resolve() / photo.name
        same_drive = whole.anchor == self._folder.anchor
        name = Path(os.path.relpath(whole, self._folder) if same_drive else whole).as_posix()
        name = name.encode(errors="backslashreplace").decode()
        return name if as_cell(name) == name else f"./{name}"

    @property
    def _is_json(self) -> bool:
        return self.path.suffix.lower() == ".jsonl"

    def _stamp_now(self) -> tuple[int, int] | None:
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_size, status.st_mtime_ns)

    def _new(self, row: Row) -> Row:
        self.rows.append(row)
        self._by_file_name[file_name(comparable(cell_text(row.get("image"))))].append(row)
        return row

    def _read(self) -> None:
        self._stamp = self._stamp_now()
        text = read_text(self.path) if self._stamp else ""
        self.rows: list[Row] = []
        self._by_file_name: dict[str, list[Row]] = defaultdict(list)
        self._headings: Row = {}
        self._delimiter = ","
        # Excel, which saves the other encodings, knows UTF-8 only by a byte order mark.
        is_plain = not text or self._is_json or self.path.read_bytes() == text.encode()
        self._encoding = "utf-8" if is_plain else "utf-8-sig"
        if text.strip():
            for row in self._records(text) if self._is_json else self._cells(text):
                self._new(row)

    def _records(self, text: str) -> list[Row]:
        records = []
        for number, line in filled_lines(text):
            try:
                records.append(json.loads(line))
                records[-1]["image"]
            except (ValueError, KeyError, TypeError):
                raise self._unusable(f'line {number} is no JSON object with an "image"') from None
        if not any("caption" in record for record in records):
            raise self._unusable('no line has a "caption"')
        return records

    def _cells(self, text: str) -> list[Row]:
        for self._delimiter in DELIMITERS:
            header, *rows = rows_of(text, self._delimiter)
            names = [cell.strip().lower() for cell in header.cells]
            if {"image", "caption"} <= {*names}:
                break
        else:
            raise self._unusable("its first row lacks the headings image and caption")
        if repeated := [name for name in COLUMNS if names.count(name) > 1]:
            raise self._unusable(f"it has two columns called {repeated[0]}")
        keys = [name if name in COLUMNS else place for place, name in enumerate(names)]
        self._headings = dict(zip(keys, header.cells, strict=True))
        start, after = keys.index("caption"), len(keys) - keys.index("caption") - 1
        for row in rows:
            if (stop := len(row.cells) - after) > start + 1:  # a comma, typed without quotes
                if not all(cell[:1] in (" ", "") for cell in row.cells[start + 1 : stop]):
                    raise self._unusable(f"line {row.place} has more cells than there are headings")
                whole = self._delimiter.join(row.cells[start:stop])
                row.cells[start:stop] = [whole.rstrip(self._delimiter)]
        return [dict(zip(keys, row.cells, strict=False)) for row in rows]

    def _text(self) -> str:
        if self._is_json:
            return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in self.rows)
        headings = self._headings | {key: key for key in COLUMNS if key not in self._headings}
        text = io.StringIO()
        writer = csv.DictWriter(text, headings, delimiter=self._delimiter, lineterminator="\n")
        writer.writerows([headings, *self.rows])
        return text.getvalue()

    def _unusable(self, cause: str) -> UserError:
        return UserError(
            f"Captions cannot be added to {self.path}, as {cause}. Nothing in it was changed. "
            "Mend it, or name another file."
        )
