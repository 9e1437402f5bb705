"""Words and their numbers, from the training captions alone."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from captionbench.datasets.words import split_words
from captionbench.errors import UserError
from captionbench.settings import Auto
from captionbench.storage import StoredFormat

VOCABULARY = StoredFormat("vocabulary", 1)
SPECIAL_WORDS = ("<pad>", "<start>", "<end>", "<unk>")
PAD, START, END, UNK = range(len(SPECIAL_WORDS))
SHARE_KEPT_WHOLE = 0.995


@dataclass(frozen=True)
class Vocabulary:
    """`words` begins with the special words. `max_words` limits the length of a caption."""

    words: tuple[str, ...]
    max_words: int
    letters_only: bool = False

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, caption: str) -> list[int]:
        """The numbers to predict. A caption that is cut gets no end mark, as it has not ended."""
        words = split_words(caption, self.letters_only)
        numbers = [self._numbers.get(word, UNK) for word in words]
        return numbers[: self.max_words] if len(numbers) > self.max_words else [*numbers, END]

    def decode(self, numbers: Iterable[int]) -> str:
        words = (self.words[number] for number in numbers if number not in (PAD, START, END))
        return " ".join(words).replace(" 's", "'s")

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}


def build_vocabulary(
    captions: Iterable[str],
    min_count: int | Auto = "auto",
    max_words: int | Auto = "auto",
    letters_only: bool = False,
) -> Vocabulary:
    sentences = [split_words(caption, letters_only) for caption in captions]
    counts = Counter(word for sentence in sentences for word in sentence)
    if min_count == "auto":
        # The usual five occurrences would leave a small data set with hardly a word.
        min_count = min(5, 1 + len(sentences) // 2500)
    kept = [word for word, count in counts.items() if count >= min_count]
    if not kept:
        raise UserError(
            f"No word occurs {min_count} or more times in the training captions. "
            "Lower data.min_word_count, or check that the captions hold words."
        )
    if max_words == "auto":
        lengths = sorted(len(sentence) for sentence in sentences)
        max_words = max(1, lengths[math.ceil(SHARE_KEPT_WHOLE * len(lengths)) - 1])
    kept.sort(key=lambda word: (-counts[word], word))
    return Vocabulary((*SPECIAL_WORDS, *kept), max_words, letters_only)


def write_vocabulary(path: Path, vocabulary: Vocabulary) -> None:
    VOCABULARY.write_json(path, asdict(vocabulary))


def read_vocabulary(path: Path) -> Vocabulary:
    return vocabulary_from(VOCABULARY.read_json(path))


def vocabulary_from(stored: dict[str, Any]) -> Vocabulary:
    return Vocabulary(**{**stored, "words": tuple(stored["words"])})
