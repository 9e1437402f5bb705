"""What is wrong with a data set, and where. All is gathered, so that one pass can mend it."""

import json
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass

from captionbench.core.errors import UserError

MOST_IN_AN_ERROR = 500
# A line or a spreadsheet's row, or else a description such as "annotation 12".
Place = int | str | None


@dataclass(frozen=True)
class Problem:
    """One that is not `fatal` is a warning. `file` is relative to the data folder."""

    file: str
    place: Place
    message: str
    fatal: bool = True

    def __str__(self) -> str:
        place = f"line {self.place}" if isinstance(self.place, int) else self.place
        where = ", ".join(filter(None, [self.file, place]))
        return printable(f"{where}: {self.message}" if where else self.message)


class DataError(UserError):
    def __init__(self, problems: Iterable[Problem], heading: str = "") -> None:
        self.problems = list(problems)
        lines = [str(problem) for problem in self.problems[:MOST_IN_AN_ERROR]]
        if more := len(self.problems) - len(lines):
            lines.append(f"... and {more:,} more, which `captionbench check` lists.")
        super().__init__("\n  ".join(filter(None, [heading, *lines])))


def refusal(file: str, place: Place, message: str) -> DataError:
    """For a fault after which the rest of the file cannot be read."""
    return DataError([Problem(file, place, message)])


def printable(text: str) -> str:
    """With control codes spelt out, so that a file's content cannot steer the terminal."""
    return "".join(
        repr(c)[1:-1] if c < " " or "\x7f" <= c <= "\x9f" or "\ud800" <= c <= "\udfff" else c
        for c in text
    )


def shown(value: object) -> str:
    """A value from a file, cut to a length that suits a message."""
    if isinstance(value, str):
        return printable(f"'{value}'" if len(value) <= 120 else f"'{value[:117]}...'")
    return json.dumps(value) if value is None or isinstance(value, bool) else reprlib.repr(value)
