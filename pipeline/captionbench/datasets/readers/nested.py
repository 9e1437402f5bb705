"""Paths into records: `captions.en` is a column, made of the `en` in each cell of `captions`."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

TEXT_KEYS = ("raw", "caption", "text")
ANSWERERS = {"gpt", "assistant", "model"}
# Items of a list that say who speaks, in which language, or in which field of Label Studio's form.
_LABEL_KEYS = ("from", "role", "lang", "language", "locale", "from_name")
_ASKERS = {"human", "user", "system"}
_PHOTO_KEY = re.compile(r"image|img|url|uri|path|data$", re.IGNORECASE)
_THOUGHTS = ("thinking", "reasoning", "analysis")
_MOST_PATHS = 200  # in one column, past which its keys are data and no headings
_STRUCTURE = re.compile(r"""\s*(\[\s*)*(\{\s*["'][^\n]*?["']\s*:|\[\s*\[\s*["'])""")
_LIST_OF_ONE = re.compile(r"""\s*\[\s*(["'])((?:(?!\1)[^\\])+)\1\s*\]\s*""")


@dataclass(frozen=True)
class Nested:
    """`steps` lead into the cells of the column at `place`."""

    heading: str
    place: int
    steps: tuple[str, ...]

    def of(self, cells: Sequence[Any]) -> Any:
        """None, a value, or a list where the path leads to several."""
        values = [unpacked(cells[self.place])] if self.place < len(cells) else []
        for step in self.steps:
            if step.isdecimal() and all(isinstance(value, str) for value in values):
                values = values[int(step) :][:1]
            else:
                values = [found for value in values for found in _step(value, step)]
        return values[0] if len(values) == 1 else values or None


def looks_structured(cell: object) -> bool:
    return isinstance(cell, str) and bool(_STRUCTURE.match(cell))


def unpacked(cell: Any) -> Any:
    """What a cell holds as JSON, or as Python prints it. Any other cell is as it was."""
    if looks_structured(cell):
        for parse in (json.loads, ast.literal_eval):
            with (
                suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
                warnings.catch_warnings(action="ignore"),
            ):
                return _as_items(parse(cell.strip()))
    return _as_items(cell)


def _as_items(cell: Any) -> Any:
    """Hugging Face stores a list of records as a record of lists."""
    if not isinstance(cell, dict) or not any(isinstance(cell.get(k), list) for k in _LABEL_KEYS):
        return cell
    columns = {key: values for key, values in cell.items() if isinstance(values, list)}
    if len(columns) < 2 or len(set(map(len, columns.values()))) > 1:
        return cell
    return [dict(zip(columns, item, strict=True)) for item in zip(*columns.values(), strict=True)]


def only(cell: Any) -> Any:
    """The item of a list of one, also of a list that is written out, as in `["dog.jpg"]`."""
    if isinstance(cell, str) and (listed := _LIST_OF_ONE.fullmatch(cell)):
        return listed[2]
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell


def text_in(item: object) -> object:
    """The caption of a record such as {"raw": "A dog.", "tokens": [...]}, or else the item."""
    if not isinstance(item, dict):
        return item
    return next((item[key] for key in TEXT_KEYS if key in item), item)


def needs_a_path(cell: object) -> bool:
    """Whether it holds records that are more than captions."""
    items = cell if isinstance(cell, list) else [cell]
    return any(
        isinstance(item, dict) and not isinstance(text_in(item), str | None) for item in items
    )


def is_labelled(cell: object) -> bool:
    return isinstance(cell, list) and bool(cell) and all(map(_label, cell))


def is_chat(cell: object) -> bool:
    return isinstance(cell, list) and bool(cell) and _label(cell[0]) in _ASKERS


def nested_columns(
    header: Sequence[str], rows: Sequence[Sequence[Any]], asked: Iterable[str]
) -> list[Nested]:
    """Those that some `rows` show, and those of the `asked` paths that lead to something."""
    found = []
    for place, heading in enumerate(header):
        cells = (row[place] for row in rows if place < len(row))
        paths = dict.fromkeys(path for cell in cells for path in _paths(cell) if path)
        if heading and len(paths) <= _MOST_PATHS:
            found += [Nested(".".join([heading, *path]), place, path) for path in paths]
    for name in asked:
        first, *steps = re.findall(r"[^.\[\]*$]+", name) or [""]
        if steps and first in header and name not in [*header, *(one.heading for one in found)]:
            column = Nested(name, header.index(first), tuple(steps))
            found += [column] if any(column.of(row) is not None for row in rows) else []
    return found


def _paths(value: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        yield from ((str(key), *path) for key, inner in value.items() for path in _paths(inner))
    elif is_labelled(value):
        labels = (_label(item) for item in value if any(_texts(item)))
        yield from ((label,) for label in labels if label not in _ASKERS)
        yield from (path for item in value[:50] for path in _paths_to_photos(item))
    elif isinstance(value, list):
        yield from (path for item in value[:50] for path in _paths(item))
    elif value is not None:
        yield ()


def _paths_to_photos(turn: Any) -> Iterator[tuple[str, ...]]:
    """A photo is a part of a turn's content, or stands in its text."""
    for path in _paths(turn):
        if _PHOTO_KEY.search(path[-1]):
            yield path
    yield from ((key,) for key, text in turn.items() if isinstance(text, str) and "<img>" in text)


def _step(value: Any, step: str) -> Iterator[Any]:
    """A step into a list is an item's number, from 0; or else it is taken in every item."""
    if isinstance(value, list):
        if step.isascii() and step.isdigit() and not any(_has(item, step) for item in value):
            yield from value[int(step) : int(step) + 1]
        else:
            yield from (found for item in value for found in _step(item, step))
    elif isinstance(value, dict) and not value.get("was_cancelled"):
        if _label(value) == step:
            yield from _texts(value)
        elif value.get(step) is not None:
            yield value[step]


def _has(item: object, key: str) -> bool:
    return isinstance(item, dict) and key in item


def _label(item: object) -> str:
    labels = (item.get(key) for key in _LABEL_KEYS) if isinstance(item, dict) else ()
    return next((label for label in labels if isinstance(label, str)), "")


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        yield from (text for item in value for text in _texts(item))
    elif isinstance(value, dict) and not _is_thought(value):
        key = next((key for key in (*TEXT_KEYS, "value", "content", "parts") if value.get(key)), "")
        texts = list(_texts(value.get(key)))
        # The parts of one turn are one text.
        yield from ["\n".join(texts)] if texts and key in ("content", "parts") else texts


def _is_thought(part: dict[str, Any]) -> bool:
    return (
        part.get("type") in _THOUGHTS
        or part.get("channel") in _THOUGHTS
        or bool(part.get("thought"))
    )
