"""Whether the lines of the text files beside images are several captions, or one."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

from captionbench.datasets.markup import bare_caption
from captionbench.datasets.readers.nested import looks_structured
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.text_files import filled_lines
from captionbench.datasets.words import sentence_count

NAME = "sidecars"
WHOLE = "sidecars_whole"  # each file is one caption, whatever its lines
CHOICE = f"Set data.annotations to {WHOLE} for one caption a file, or to {NAME} for one a line."
_HEADING = re.compile(r"[\w ]{3,30}:$|[A-Z ]{4,30}:|#+ \w|\*\*\w|.*:$")
_Layout = Literal["lines", "paragraphs", "unclear"]


def asked_in(settings: DataSettings) -> str:
    return next((way for way in (WHOLE, NAME) if way in settings.annotation_files), "")


class CaptionLines:
    """Judges by all of a data set's texts, since one alone may have a stray break."""

    def __init__(self, texts: Iterable[str], asked: str) -> None:
        layouts = Counter(() if asked else filter(None, map(_layout, texts)))
        self._asked = asked
        self._are_captions = 2 * layouts["lines"] >= layouts.total()
        self._is_whole = asked == WHOLE or layouts["paragraphs"] > (
            layouts["lines"] + layouts["unclear"] / 4
        )

    def of(self, text: str) -> list[tuple[int, str]]:
        """Its captions, with their lines' numbers."""
        lines = _lines(text)
        if lines and (self._is_whole or looks_structured(text)):
            return [(lines[0][0], " ".join(line for _, line in lines))]
        return lines

    def doubt(self, text: str) -> tuple[int, str] | None:
        """A line and what to ask, if the user has to choose."""
        if self._asked or self._is_whole or len(lines := _lines(text)) < 2:
            return None
        for (_, before), (number, _) in pairwise(lines):
            if _HEADING.match(before):
                return number, f"This may go on a report, or be a further caption. {CHOICE}"
        if self._are_captions and _layout(text) != "paragraphs":
            return None
        return lines[1][0], f"This may go on the text above, or be a further caption. {CHOICE}"


def _lines(text: str) -> list[tuple[int, str]]:
    """Markers that stand around each line are left to be taken from each."""
    lines, bare = filled_lines(text), filled_lines(bare_caption(text))
    return lines if len(bare) == len(lines) else bare


def _layout(text: str) -> _Layout | None:
    if len(lines := _lines(text)) < 2:
        return None
    most_sentences = max(sentence_count(line) for _, line in lines)
    breaks = list(pairwise(lines))
    apart = sum(second > first + 1 for (first, _), (second, _) in breaks)
    if apart and most_sentences > 1:
        return "paragraphs"
    wrapped = sum(a[-1] not in ".!?" and b[0].islower() for (_, a), (_, b) in breaks)
    is_wrapped = (
        lines[0][1][0].isupper() and lines[-1][1][-1] in ".!?" and 2 * wrapped >= len(breaks)
    )
    return "unclear" if is_wrapped or 2 * apart > len(breaks) or most_sentences > 2 else "lines"
