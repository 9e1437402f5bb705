"""The words that decoders read and write. Scoring tokenizes the raw captions by its own rules."""

import re
import sys
import unicodedata
from functools import cache

_JOINERS = "\u200c\u200d"  # zero-width, and part of the spelling in Persian and Indic scripts


def split_words(caption: str, letters_only: bool = False) -> list[str]:
    """Lower-case words of any script, with inner hyphens and apostrophes, without punctuation.

    With `letters_only`, as in Gu et al., 3.6.1, digits, hyphens and apostrophes are deleted too.
    """
    text = unicodedata.normalize("NFC", caption.lower()).replace("’", "'").replace("_", " ")
    if letters_only:
        text = re.sub(r"\s*'(?=s\b)|['-]", "", text)
        return _word_pattern().findall("".join(c for c in text if not c.isnumeric() or c.isalpha()))
    return _word_pattern().findall(text)


@cache
def _word_pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, and so would cut a Bangla or Hindi word at each vowel sign.
    characters = map(chr, range(0x300, min(sys.maxunicode, 0x1F000)))
    marks = "".join(c for c in characters if unicodedata.category(c).startswith("M"))
    run = rf"\w[\w{marks}{_JOINERS}]*"
    inner = r"-|'(?!s\b)|(?<=\d)[.,:](?=\d)"
    # The possessive is a word of its own, as in the Penn Treebank and in Flickr8k's files.
    return re.compile(rf"'s\b|{run}(?:(?:{inner}){run})*")
