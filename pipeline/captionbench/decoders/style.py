"""How the training captions are written, beyond their words, so that a model writes likewise."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from statistics import fmean

from captionbench.datasets.vocabulary import Vocabulary

MARKS = ".!?。！？।؟۔"
_WORD = re.compile(r"(?<![\w'’])\w+")
_SENTENCE_START = re.compile(r"(?:^\W*|[.!?]\s+)(\w)")
LEAST_BLOCKED = 3
# A run is blocked only if fewer training captions than this repeat one of its length.
RARE = 0.03


@dataclass(frozen=True)
class Style:
    """`spellings` are by a word, or by two, in lower case. `block_repeats` is what `auto` means."""

    spellings: Mapping[str, str] = field(default_factory=dict)
    has_capitals: bool = False
    ending: str = ""
    block_repeats: int = 0

    def applied(self, text: str) -> str:
        words = _WORD.findall(text)
        forms = [self.spellings.get(word, word) for word in words]
        for place, pair in enumerate(map(" ".join, pairwise(words))):
            if pair in self.spellings:
                forms[place : place + 2] = self.spellings[pair].split()
        each = iter(forms)
        text = _WORD.sub(lambda _: next(each), text)
        if self.has_capitals:
            text = _SENTENCE_START.sub(_with_capital, text)
        return text + self.ending if text and text[-1] not in MARKS else text


def style_of(captions: Sequence[str], vocabulary: Vocabulary, block_repeats: int) -> Style:
    """For a decoder that writes this vocabulary's words, which are in lower case."""
    known = set(_WORD.findall(" ".join(vocabulary.words)))
    forms: dict[str, Counter[str]] = defaultdict(Counter)
    for text in captions:
        starts = {found.start(1) for found in _SENTENCE_START.finditer(text)}
        # At the start of a sentence, a capital says nothing of a word.
        words = [
            "" if word.start() in starts and word[0] == word[0].capitalize() else word[0]
            for word in _WORD.finditer(text)
        ]
        for group in (*zip(words), *pairwise(words)):
            if all(word.lower() in known for word in group):
                forms[" ".join(group).lower()][" ".join(group)] += 1
    usual = {key: own.most_common(1)[0][0] for key, own in forms.items()}
    spellings = {
        key: form
        for key, form in usual.items()
        if form != (" ".join(usual[word] for word in key.split()) if " " in key else key)
    }
    firsts = (found[1] for text in captions if (found := _SENTENCE_START.search(text)))
    has_capitals = 2 * sum(first.isupper() for first in firsts) > len(captions)
    marks = Counter(text[-1] for text in captions if text.endswith(tuple(MARKS)))
    # That tokenizer leaves the marks on their words, and so the decoder writes them itself.
    has_ending = 2 * marks.total() > len(captions) and vocabulary.tokenizer != "whitespace"
    ending = marks.most_common(1)[0][0] if has_ending else ""
    return Style(spellings, has_capitals, ending, block_repeats)


def shortest_rare_repeat(captions: Sequence[Sequence[int]]) -> int:
    """Of captions as a decoder's tokens. Reports and lists repeat longer runs than stories do."""

    def repeats(tokens: Sequence[int], size: int) -> bool:
        runs = list(zip(*(tokens[start:] for start in range(size)), strict=False))
        return len(set(runs)) < len(runs)

    some = captions[:: 1 + len(captions) // 2000]
    return next(
        size
        for size in count(LEAST_BLOCKED)
        if size == 100 or fmean(repeats(tokens, size) for tokens in some) < RARE
    )


def _with_capital(start: re.Match[str]) -> str:
    word = start.string[start.start(1) :].split()[0]
    # Not in iPhone, nor where the capital is of another letter, as that of ß is.
    is_plain = word == word.lower() and start[1].upper().lower() == start[1]
    return start[0][:-1] + start[1].upper() if is_plain else start[0]
