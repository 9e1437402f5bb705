"""A table to read, in plain text. markdown.py, latex.py and page/parts.html each draw it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

BEST, LEVEL_WITH_BEST = "best", "level"  # An entry's marks, which are classes in page.css too.
LEVEL_MARK, LOWER_MARK = "†", "↓"
INTERVAL, PARAMS = "95% interval", "Params (M)"


@dataclass(frozen=True)
class Entry:
    """A number sorts by `value`. `published` is a paper's figure, to show beside it."""

    text: str = ""
    value: float | None = None
    mark: str = ""
    interval: tuple[float, float] | None = None
    published: float | None = None

    def span(self, between: str = " to ") -> str:
        """Of the interval. A dash would be taken for a minus beside one."""
        if self.interval is None:
            return ""
        low, high = self.interval
        return f"{low:z.1f}{between if low >= 0 else ' to '}{high:z.1f}"

    @property
    def margin(self) -> str:
        return f"{(self.interval[1] - self.interval[0]) / 2:.1f}" if self.interval else ""


Entries = Mapping[str, Entry | str]  # one row's, by column


@dataclass(frozen=True)
class Table:
    """A column is headed by its key, unless `titles` has another title for that.

    The first `name_columns` name a row, and the others hold its figures. The rows of `foot` are
    for scale, and stay at the end. `notes` are sentences that go with it.
    """

    rows: Sequence[Entries]
    foot: Sequence[Entries] = ()
    titles: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    name_columns: int = 1

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(key for row in self.rows for key in row))

    @property
    def headings(self) -> list[str]:
        return [self.titles.get(key, key) for key in self.columns]

    @property
    def numeric(self) -> list[bool]:
        return [any(_entry(r, key).value is not None for r in self.rows) for key in self.columns]

    def grid(self, rows: Iterable[Entries]) -> list[list[Entry]]:
        """Of `rows` or `foot`, with an entry in every column."""
        columns = self.columns
        return [[_entry(row, key) for key in columns] for row in rows]

    def only(self, *columns: str) -> "Table":
        """Those of them that it has, in that order."""
        kept = [key for key in columns if key in self.columns]
        return replace(self, rows=[{key: _entry(row, key) for key in kept} for row in self.rows])

    def filled(self) -> "Table":
        """Without the columns that are empty throughout."""
        return self.only(*(k for k in self.columns if any(_entry(r, k).text for r in self.rows)))

    def beside(self, more: Iterable[Entries]) -> "Table":
        """With further columns, or other entries in those that it has."""
        return replace(self, rows=[{**a, **b} for a, b in zip(self.rows, more, strict=True)])

    def titled(self, titles: Mapping[str, str]) -> "Table":
        return replace(self, titles={**self.titles, **titles})


def number(value: float | None, form: str = ".1f", unit: float = 1) -> Entry:
    """Empty if it is not known."""
    if value is None or math.isnan(value):
        return Entry()
    return Entry(format(value / unit, form), float(value))


def millions(count: float | None) -> Entry:
    return number(count, unit=1e6)


def estimate(score: float, low: float, high: float, mark: str = "") -> Entry:
    """A score with its 95% interval."""
    return Entry(f"{score:z.1f}", score, mark, (low, high))


def _entry(row: Entries, key: str) -> Entry:
    found = row.get(key, "")
    return Entry(found) if isinstance(found, str) else found
