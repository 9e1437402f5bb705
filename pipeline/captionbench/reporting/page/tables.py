"""A table as the page's template draws it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Entry:
    """A number sorts by `value`. `detail` is a small second line, and `mark` a style."""

    text: str
    value: float | None = None
    detail: str = ""
    mark: str = ""


@dataclass(frozen=True)
class Table:
    """The rows of `foot` stay at the end when it is sorted."""

    titles: list[str]
    rows: list[list[Entry]]
    foot: list[list[Entry]] = field(default_factory=list)

    @property
    def numeric(self) -> list[bool]:
        return [any(e.value is not None for e in column) for column in zip(*self.rows, strict=True)]


def number(value: float | None, form: str = ".1f", unit: float = 1) -> Entry:
    if value is None or pd.isna(value):
        return Entry("")
    return Entry(format(value / unit, form), float(value))


def table_of(
    rows: Sequence[Mapping[str, Entry | str]], foot: Sequence[Mapping[str, Entry | str]] = ()
) -> Table:
    """From rows by column title. A column that is empty throughout is left out."""

    def entry(row: Mapping[str, Entry | str], title: str) -> Entry:
        found = row.get(title, "")
        return Entry(found) if isinstance(found, str) else found

    titles = dict.fromkeys(title for row in rows for title in row)
    filled = [title for title in titles if any(entry(row, title).text for row in rows)]
    return Table(filled, *([[entry(r, t) for t in filled] for r in part] for part in (rows, foot)))
