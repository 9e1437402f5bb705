"""Words and their numbers, from the training captions alone."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from captionbench.core.errors import UserError
from captionbench.core.settings import Auto, Tokenizer
from captionbench.core.storage import StoredFormat
from captionbench.datasets.languages import detect_tokenizer
from captionbench.datasets.limits import CAPTION_WORDS
from captionbench.datasets.words import join_words, sentence_count, written_words

VOCABULARY = StoredFormat("vocabulary", 2)
SPECIAL_WORDS = ("<pad>", "<start>", "<end>", "<unk>")
PAD, START, END, UNK = range(len(SPECIAL_WORDS))
SHARE_KEPT_WHOLE = 0.995
SHARE_OF_REPORTS = 0.3  # with this many of several sentences, a model learns to end sentences


@dataclass(frozen=True)
class Vocabulary:
    """`words` begins with the special words. `max_words` limits the length of a caption."""

    words: tuple[str, ...]
    max_words: int
    letters_only: bool = False
    # Version 1 lacks these two, and meant their defaults.
    tokenizer: Tokenizer = "ptb"
    sentence_marks: bool = False

    def __len__(self) -> int:
        return len(self.words)

    def split(self, caption: str) -> list[str]:
        return written_words(caption, self.letters_only, self.tokenizer, self.sentence_marks)

    def encode(self, caption: str) -> list[int]:
        """The numbers to predict. A caption that is cut gets no end mark, as it has not ended."""
        numbers = [self._numbers.get(word, UNK) for word in self.split(caption)]
        return numbers[: self.max_words] if len(numbers) > self.max_words else [*numbers, END]

    def decode(self, numbers: Iterable[int]) -> str:
        words = (self.words[number] for number in numbers if number not in (PAD, START, END))
        return join_words(words, self.tokenizer)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}


def build_vocabulary(
    captions: Iterable[str],
    min_count: int | Auto = "auto",
    max_words: int | Auto = "auto",
    letters_only: bool = False,
    tokenizer: Tokenizer | Auto = "auto",
) -> Vocabulary:
    texts = list(captions)
    tokenizer = detect_tokenizer(texts) if tokenizer == "auto" else tokenizer
    reports = sum(sentence_count(text) > 1 for text in texts)
    marks = not letters_only and reports > SHARE_OF_REPORTS * len(texts)
    counts, lengths = Counter[str](), []
    for text in texts:
        words = written_words(text, letters_only, tokenizer, marks)
        counts.update(words)
        lengths.append(len(words))
    if min_count == "auto":
        # The usual five occurrences would leave a small data set with hardly a word.
        min_count = min(5, 1 + len(texts) // 2500)
    kept = [word for word, count in counts.items() if count >= min_count]
    if not kept:
        raise UserError(
            f"No word occurs {min_count} or more times in the training captions. "
            "Lower data.min_word_count, or check that the captions hold words."
        )
    if max_words == "auto":
        longest_kept = sorted(lengths)[math.ceil(SHARE_KEPT_WHOLE * len(lengths)) - 1]
        max_words = min(CAPTION_WORDS, max(1, longest_kept))
    kept.sort(key=lambda word: (-counts[word], word))
    return Vocabulary((*SPECIAL_WORDS, *kept), max_words, letters_only, tokenizer, marks)


def write_vocabulary(path: Path, vocabulary: Vocabulary) -> None:
    VOCABULARY.write_json(path, asdict(vocabulary))


def read_vocabulary(path: Path) -> Vocabulary:
    try:
        return vocabulary_from(VOCABULARY.read_json(path))
    except (KeyError, TypeError) as error:
        raise VOCABULARY.unreadable(path, repr(error)) from error


def vocabulary_from(stored: dict[str, Any]) -> Vocabulary:
    return Vocabulary(**{**stored, "words": tuple(stored["words"])})
