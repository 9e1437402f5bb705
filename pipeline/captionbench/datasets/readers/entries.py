"""What every reader is given, and what it returns."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from sys import intern
from typing import Any, Literal, NamedTuple

from captionbench.datasets.limits import CAPTION_CHARACTERS, LABEL_CHARACTERS
from captionbench.datasets.markup import bare_caption
from captionbench.datasets.names import split_called
from captionbench.datasets.problems import DataError, Place, Problem, shown
from captionbench.datasets.readers.nested import looks_structured, text_in, unpacked
from captionbench.datasets.records import Split
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.shards import Held
from captionbench.datasets.words import UNSPACED

# What VizWiz's annotators could choose in place of writing a caption.
CANNED = "quality issues are too severe to recognize visual content"
REJECTION_FLAGS = ("is_rejected", "is_precanned")
_STRING = r""" "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' """
# NumPy prints no commas between the items, and Python would take them for one string.
_LIST = re.compile(rf"\[ \s* (?: (?:{_STRING}) \s* ,? \s* )*+ \]", re.VERBOSE | re.DOTALL)
_PLACEHOLDER = re.compile(r"#?n/a|na|nan|null|none|tbd|todo|#[a-z/0]+[!?]|[-–—?. ]+", re.IGNORECASE)
# Also a terminal's colours, and line breaks as Excel spells them.
_CONTROL_CODES = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]|_x000[9AD]_")


class NoCaptions(DataError):
    """The file is of another kind. That is worth saying only if no other file has captions."""


@dataclass(frozen=True)
class Reading:
    """`is_image` tells whether a name is that of a known image. `role` is what is looked for.

    With `by_row`, no column is looked for that names the images, and each row is one.
    """

    settings: DataSettings = field(default_factory=DataSettings)
    is_image: Callable[[str], bool] = lambda name: False
    role: Literal["captions", "references", "results", "names"] = "captions"
    by_row: bool = False

    @property
    def wants_splits(self) -> bool:
        return self.settings.own_splits and self.role not in ("references", "results")


class ImageMention(NamedTuple):
    """One mention of an image. `near` is the folder that the file gives for it, if any.

    `split_name` is the data's own word for its split. `labels` are its other columns, as headings
    and values.
    """

    image: str
    captions: tuple[str, ...]
    place: Place
    split_name: str = ""
    group: str = ""
    near: str = ""
    held: Held | None = None
    labels: tuple[tuple[str, str], ...] = ()

    @property
    def split(self) -> Split | None:
        return split_called(self.split_name) if self.split_name else None


@dataclass
class CaptionFile:
    """`columns` says in words which are read. `rejected` and `drafts` count captions left out.

    `joined_with` is the table that gave the images, if this one did not. `parts` are the files
    that are its rows, if `name` is a pattern. `no_images` says why its rows stand for images.
    """

    name: str
    format: str
    entries: list[ImageMention] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    columns: str = ""
    unread_columns: str = ""
    rejected: int = 0
    drafts: int = 0
    headings: list[str] = field(default_factory=list)
    joined_with: str = ""
    parts: list[str] = field(default_factory=list)
    image_column: str = ""
    no_images: str = ""

    def error(self, place: Place, message: str) -> None:
        self.problems.append(Problem(self.name, place, message))

    def warning(self, place: Place, message: str) -> None:
        self.problems.append(Problem(self.name, place, message, fatal=False))

    def refuse_errors(self) -> None:
        if errors := [problem for problem in self.problems if problem.fatal]:
            raise DataError(errors)

    def captions_in(self, value: object, place: Place, rejected: bool = False) -> tuple[str, ...]:
        """Those of a cell, which may hold none, one or a list."""
        value = unpacked(value)
        if isinstance(value, str) and re.match(r"""\s*\[\s*["'\]]""", value):
            value = self._list_in(value.strip(), place)
        captions = []
        for item in _items(value):
            if item is None or item != item:  # NaN is how pandas writes an empty cell
                continue
            item = bare_caption(item) if isinstance(item, str) else item
            if isinstance(item, dict) or looks_structured(item):
                self.error(
                    place,
                    f"The caption {shown(item)} is a record, and not text. Keep only its text, or "
                    "in a table name the path to that in data.caption_columns, as COLUMN.KEY.",
                )
            elif not isinstance(item, str):
                self.error(place, f"The caption {shown(item)} is not text. Mend or remove it.")
            elif len(item) > CAPTION_CHARACTERS:
                self.error(
                    place,
                    f"The caption has {len(item):,} characters, and the limit is "
                    f"{CAPTION_CHARACTERS:,}. Shorten it, or look for a missing quotation mark.",
                )
            elif rejected or item.strip(" .\n").lower() == CANNED:
                self.rejected += 1
            elif (text := clean(item)) and not _PLACEHOLDER.fullmatch(text):
                captions.append(text)
        return tuple(captions)

    def split_in(self, value: object, place: Place) -> str:
        if (label := cell_text(value)) and not split_called(label):
            self.error(
                place,
                f"{shown(label)} is not a split. Write train, val or test, or set data.splits to "
                "hash to have the splits made for you.",
            )
        return intern(label)

    def _list_in(self, cell: str, place: Place) -> list[str]:
        try:
            if _LIST.fullmatch(cell):
                return list(map(_string, re.findall(_STRING, cell, re.VERBOSE | re.DOTALL)))
        except (ValueError, SyntaxError):
            pass
        if not re.match(r"""\[\s*["']""", cell) or re.search(r"\]\s*\w", cell):
            return [cell]  # a caption that only begins with a bracket
        self.error(
            place, f"{shown(cell)} begins as a list, but its quotes or brackets do not pair."
        )
        return []


def _items(value: object) -> Iterator[object]:
    value = text_in(value)
    if not isinstance(value, list):
        yield value
    elif _are_tokens(value):
        yield " ".join(value)
    else:
        yield from (inner for item in value for inner in _items(item))


def _are_tokens(items: list[Any]) -> bool:
    """Several single words are one caption. A Chinese sentence has no spaces either."""
    return len(items) > 2 and all(
        isinstance(item, str) and len(item.split()) == 1 and len(UNSPACED.findall(item)) < 4
        for item in items
    )


def _string(literal: str) -> str:
    try:
        return json.loads(literal, strict=False)
    except ValueError:
        with warnings.catch_warnings(action="ignore"):  # about backslashes that escape nothing
            return ast.literal_eval(re.sub(r"[\r\n]", " ", literal))


def clean(caption: str) -> str:
    """On one line, without control codes or the half of an emoji that JSON can hold."""
    whole = caption.encode(errors="ignore").decode()
    return " ".join(_CONTROL_CODES.sub(" ", whole).split())


def cell_text(value: object) -> str:
    """An id or label as text. Spreadsheets and pandas turn 12 into 12.0."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (shown(value) if isinstance(value, list | dict) else str(value)).strip()


def labels_in(fields: Iterable[tuple[object, object]]) -> tuple[tuple[str, str], ...]:
    """Those that hold a short, plain value."""
    plain = ((key, value) for key, value in fields if not isinstance(value, list | dict | Held))
    texts = ((str(key), clean(cell_text(value))) for key, value in plain if key)
    return tuple(
        (intern(key), intern(text)) for key, text in texts if 0 < len(text) <= LABEL_CHARACTERS
    )


def is_flag(value: object) -> bool:
    return cell_text(value).lower() in ("true", "false", "yes", "no")


def is_set(flag: object) -> bool:
    return cell_text(flag).lower() in ("true", "1", "yes")
