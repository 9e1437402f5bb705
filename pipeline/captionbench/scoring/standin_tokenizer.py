"""The tokenizer used without Java: close to PTB on English, and it keeps every script."""

import functools
import re
import sys
import unicodedata
from collections.abc import Sequence

_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_APOSTROPHES = str.maketrans("’‘", "''")
_CLITIC = re.compile(r"(?<=\w)(n't|'(?:s|re|ve|ll|d|m))\b")
_FUSED_WORDS = re.compile(r"\b(can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b))")


class StandInTokenizer:
    name = "regex"

    def tokenize(self, captions: Sequence[str]) -> list[str]:
        """Each caption as lower-case tokens between spaces, without punctuation."""
        return [" ".join(_tokens(caption)) for caption in captions]


def _tokens(caption: str) -> list[str]:
    text = caption.lower().translate(_APOSTROPHES)
    text = _FUSED_WORDS.sub(r"\1 ", _CLITIC.sub(r" \1", text))
    return [_BRACKETS.get(token, token) for token in _token_pattern().findall(text)]


@functools.cache
def _token_pattern() -> re.Pattern[str]:
    # \w leaves out combining marks, and so would cut Hindi or Thai words apart.
    everything = map(chr, range(sys.maxunicode + 1))
    marks = "".join(char for char in everything if unicodedata.category(char).startswith("M"))
    letter = rf"[\w{marks}]"
    return re.compile(
        rf"""
          (?:[a-z]\.){{2,}}(?!{letter})                       # u.s.
        | (?:mrs?|ms|dr|st|mt|jr|ave|blvd|etc|inc|co|vs)\.(?!{letter})
        | '(?:s|re|ve|ll|d|m)\b
        | {letter}+ (?:                                       # a word, which goes on over
            (?: [-/'\u200c\u200d]                             # t-shirt, and/or, o'clock
              | (?<=\d)[.,:](?=\d)                            # 1,000 and 10:30
              | (?<=[a-z])\.(?=[a-z])                         # example.com
            ) {letter}+
          )*
        | [?!]{{2,}}                                          # PTB keeps these runs
        | [()\[\]{{}}&$%\#@*+=/<>]
        """,
        re.VERBOSE,
    )
