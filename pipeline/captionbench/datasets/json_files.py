"""JSON and JSON Lines, with errors that give the line."""

import json
import re
from typing import Any

from captionbench.datasets.limits import JSON_DEPTH
from captionbench.datasets.problems import DataError, Problem, refusal
from captionbench.datasets.text_files import filled_lines

# Not strict, so that a raw line break or tab inside a caption is taken as typed.
_DECODER = json.JSONDecoder(strict=False)
_TOO_DEEP = (
    f"Its JSON is nested more than {JSON_DEPTH} levels deep. Check that it is the right file."
)


def looks_like_json(head: str) -> bool:
    return bool(re.match(r'\s*(\{\s*("|\}|$)|\[\s*([\[\]{"]|$))', head))


def is_json_lines(text: str) -> bool:
    """Whether a second object or list begins on the line after the first ends."""
    return bool(re.match(r"\s*[{\[][^\r\n]*[}\]][ \t]*[\r\n]\s*[{\[]", text))


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    try:
        content = _DECODER.decode(text)
    except RecursionError:
        raise refusal(name, None, _TOO_DEEP) from None
    except ValueError as error:
        raise refusal(
            name,
            first_line - 1 + getattr(error, "lineno", 1),
            f"This is not valid JSON ({getattr(error, 'msg', error)}, at column "
            f"{getattr(error, 'colno', 1)}). Mend it, or fetch it again if it was cut short.",
        ) from None
    level = [content] if isinstance(content, dict | list) else []
    for _ in range(JSON_DEPTH):
        inner = (part.values() if isinstance(part, dict) else part for part in level)
        level = [item for items in inner for item in items if type(item) in (dict, list)]
        if not level:
            return content
    raise refusal(name, None, _TOO_DEEP)


def parse_json_lines(text: str, name: str) -> list[tuple[int, Any]]:
    records, problems = list[tuple[int, Any]](), list[Problem]()
    for number, line in filled_lines(text):
        try:
            records.append((number, parse_json(line, name, number)))
        except DataError as error:
            problems += [Problem(name, number, found.message) for found in error.problems]
    if problems:
        raise DataError(problems)
    return records
