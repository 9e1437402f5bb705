"""The words that decoders read and write, and that scoring counts where PTB does not apply."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import cache

from captionbench.core.settings import Tokenizer

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han, which are written without spaces.
UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U000323af]"
)
SPACE = "▁"  # between words that are spelt out in characters
_JOINERS = "\u200c\u200d"  # zero-width, and part of the spelling in Persian and Indic scripts
_SENTENCE_END = re.compile(r"([.!?](?=\s|$)|[。！？।؟۔])")


def split_words(caption: str, tokenizer: Tokenizer = "ptb") -> list[str]:
    """Lower-case words of any script, with inner hyphens and apostrophes, without punctuation."""
    words = _words(caption, False, tokenizer)
    if tokenizer == "characters":
        return [character for word in words for character in _character_pattern().findall(word)]
    return words


def written_words(
    caption: str, letters_only: bool, tokenizer: Tokenizer, sentence_marks: bool
) -> list[str]:
    """`split_words`, and what else it takes to write the caption out again.

    With `letters_only`, as in Gu et al., 3.6.1, digits, hyphens and apostrophes are deleted too.
    """
    marked = sentence_marks and tokenizer != "whitespace"  # which leaves them on their words
    parts = _SENTENCE_END.split(caption) if marked else [caption]
    tokens: list[str] = []
    for sentence, mark in zip(parts[::2], [*parts[1::2], ""], strict=True):
        words = _words(sentence, letters_only, tokenizer)
        if tokenizer != "characters":
            tokens += words
        else:
            for word in words:
                if tokens and not (UNSPACED.match(tokens[-1]) and UNSPACED.match(word)):
                    tokens.append(SPACE)
                tokens += _character_pattern().findall(word)
        if words and mark:
            tokens.append(mark)
    return tokens


def join_words(words: Iterable[str], tokenizer: Tokenizer) -> str:
    if tokenizer == "characters":
        return "".join(words).replace(SPACE, " ").strip()
    if tokenizer == "whitespace":
        return " ".join(words)
    return re.sub(r" (?='s|[.!?。！？।؟۔])", "", " ".join(words))


def sentence_count(caption: str) -> int:
    return sum(bool(re.search(r"\w", part)) for part in _SENTENCE_END.split(caption)[::2])


def _words(caption: str, letters_only: bool, tokenizer: Tokenizer) -> list[str]:
    text = unicodedata.normalize("NFC", caption.lower())
    if tokenizer == "whitespace" and not letters_only:
        # Angle brackets go, so that no caption can spell a special word.
        return [word.strip("<>") for word in text.split() if re.search(r"\w", word)]
    text = text.replace("’", "'").replace("_", " ")
    if letters_only:
        text = re.sub(r"\s*'(?=s\b)|['-]", "", text)
        return _word_pattern().findall("".join(c for c in text if not c.isnumeric() or c.isalpha()))
    return _word_pattern().findall(text)


@cache
def _marks() -> str:
    # `\w` leaves out combining marks, and so would cut a Bangla or Hindi word at each vowel sign.
    characters = map(chr, range(0x300, min(sys.maxunicode, 0x1F000)))
    return "".join(c for c in characters if unicodedata.category(c).startswith("M")) + _JOINERS


@cache
def _word_pattern() -> re.Pattern[str]:
    run = rf"\w[\w{_marks()}]*"
    inner = r"-|'(?!s\b)|(?<=\d)[.,:](?=\d)"
    # The possessive is a word of its own, as in the Penn Treebank and in Flickr8k's files.
    return re.compile(rf"'s\b|{run}(?:(?:{inner}){run})*")


@cache
def _character_pattern() -> re.Pattern[str]:
    return re.compile(rf"\w[{_marks()}]*")
