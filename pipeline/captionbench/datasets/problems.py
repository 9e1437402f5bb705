"""What is wrong with a data set, and where. All is gathered, so that one pass can mend it."""

import json
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from captionbench.core.errors import UserError, some_of

MOST_IN_AN_ERROR = 500
_MOST_ALIKE = 3  # of which each is still told on its own
LISTED_IN_FULL = "`captionbench check --json` lists each one."
# A line or a spreadsheet's row, or else a description such as "annotation 12".
Place = int | str | None
# Quoted values, records, numbers, and names of files and splits.
_PARTICULARS = re.compile(
    r"(?<!\w)'.*'(?!\w)|[\[{].*[\]}]|\S*(?:[/\d]|\.\w{3,4}\b)\S*|\b(?:train|val|test)\b"
)


@dataclass(frozen=True)
class Problem:
    """One that is not `fatal` is a warning. `file` is relative to the data folder.

    `about` is the image that the message names, if any.
    """

    file: str
    place: Place
    message: str
    fatal: bool = True
    about: str = field(default="", compare=False)

    def where(self, but: str = "") -> str:
        """Without the file, if that is `but`."""
        place = f"line {self.place}" if isinstance(self.place, int) else self.place
        return ", ".join(filter(None, [self.file if self.file != but else "", place]))

    def __str__(self) -> str:
        return printable(f"{self.where()}: {self.message}" if self.where() else self.message)


def merged(problems: Iterable[Problem]) -> list[Problem]:
    """Many that differ only in what they are about become the first, with the others' places."""
    kinds = defaultdict(list)
    for problem in problems:
        general = problem.message.replace(problem.about, "0") if problem.about else problem.message
        kinds[problem.fatal, _PARTICULARS.sub("", general)].append(problem)
    found = []
    for first, *others in kinds.values():
        if len(others) < _MOST_ALIKE:
            found += [first, *others]
            continue
        places = [other.about or other.where(but=first.file) for other in others]
        more = f"The like holds for {len(others):,} more" + (
            f": {some_of(places)}." if all(places) else "."
        )
        found.append(replace(first, message=f"{first.message} {more}"))
    return found


def in_terms_of(options: Mapping[str, str], problems: Iterable[Problem]) -> list[Problem]:
    """For a command that has `options` in the place of the settings that the messages name."""
    setting = re.compile(rf"\bdata\.({'|'.join(options)})\b")
    return [
        replace(problem, message=setting.sub(lambda found: options[found[1]], problem.message))
        for problem in problems
    ]


class DataError(UserError):
    def __init__(self, problems: Iterable[Problem], heading: str = "") -> None:
        self.problems = list(problems)
        lines = [str(problem) for problem in merged(self.problems)[:MOST_IN_AN_ERROR]]
        if heading and len(lines) < len(self.problems):
            lines.append(LISTED_IN_FULL)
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
