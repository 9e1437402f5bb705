"""Rows of CSV and its kin, also where the quoting was done by hand, or not at all."""

import csv
from collections import Counter
from collections.abc import Iterator, Sized
from itertools import islice
from typing import Any, NamedTuple

from captionbench.datasets.limits import ANNOTATION_BYTES, COLUMNS
from captionbench.datasets.names import has_photo_suffix
from captionbench.datasets.problems import Place, refusal
from captionbench.datasets.readers.entries import Reading
from captionbench.datasets.readers.photo_cells import names_photos, photos_in_cell
from captionbench.datasets.text_files import split_lines

DELIMITERS = "\t|;,"
MOST_LINES_IN_A_ROW = 200
ROWS_TO_JUDGE_BY = 200
csv.field_size_limit(ANNOTATION_BYTES)  # A cell may hold a whole photo.


class RawRow(NamedTuple):
    """`line` is the row as typed, if it is one line. `unpaired` tells of a quote left open."""

    place: Place
    cells: list[Any]
    line: str | None = None
    unpaired: bool = False


def check_width(name: str, place: Place, cells: Sized) -> None:
    if len(cells) > COLUMNS:
        raise refusal(name, place, f"It has more than {COLUMNS:,} columns. Delete the unused ones.")


def find_delimiter(head: str, reading: Reading) -> str:
    """The one that sets image names apart, or else that gives rows of the most even width."""

    def names_image(cell: str) -> bool:
        return any(reading.is_image(str(photo)) for photo in photos_in_cell(cell, reading.is_image))

    def merit(delimiter: str) -> tuple[int, ...]:
        rows = [row.cells for row in islice(rows_of(head, delimiter), ROWS_TO_JUDGE_BY)]
        rows = [cells for cells in rows if len(cells) > 1]
        return (
            sum(any(map(names_image, cells[:20])) for cells in rows),
            sum(any(map(names_photos, cells)) for cells in rows),
            max(Counter(map(len, rows)).values(), default=0),
        )

    return max(DELIMITERS, key=merit)


def rows_of(text: str, delimiter: str) -> Iterator[RawRow]:
    """Those that hold something."""
    lines, index = split_lines(text), 0
    while index < len(lines):
        line = lines[index]
        row, taken = RawRow(index + 1, line.split(delimiter), line), 1
        if '"' in line:
            if quoted := _quoted_row(lines, index, delimiter):
                cells, taken = quoted
                row = RawRow(index + 1, cells, line if taken == 1 else None)
            else:
                row = row._replace(unpaired=line.count('"') % 2 == 1)
        if any(cell.strip() for cell in row.cells):
            yield row
        index += taken


def _quoted_row(lines: list[str], start: int, delimiter: str) -> tuple[list[str], int] | None:
    """Its cells and number of lines, or None if its quotation marks are part of the text."""
    stop = min(len(lines), start + MOST_LINES_IN_A_ROW)
    for escape in (None, "\\") if '\\"' in lines[start] else (None,):
        following = (lines[index].rstrip(" ") + "\n" for index in range(start, stop))
        reader = csv.reader(
            following, delimiter=delimiter, strict=True, skipinitialspace=True, escapechar=escape
        )
        try:
            cells = next(reader)
        except csv.Error:
            continue
        # Two stray marks would otherwise make one caption of all the rows between them.
        inner_lines = (line for cell in cells for line in cell.split("\n")[1:])
        if not any(_names_image(line.split(delimiter)) for line in inner_lines):
            return cells, reader.line_num
    return None


def _names_image(cells: list[str]) -> bool:
    """And has more than that, unlike a line of a cell that lists photos."""
    return len({has_photo_suffix(cell.strip('" ')) for cell in cells if cell.strip()}) > 1
