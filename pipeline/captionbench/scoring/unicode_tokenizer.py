"""Tokenizers for captions that are not English. They give the words that training uses."""

from collections.abc import Sequence

from captionbench.datasets.words import split_words
from captionbench.settings import Tokenizer


class UnicodeTokenizer:
    def __init__(self, name: Tokenizer) -> None:
        self.name: Tokenizer = name

    def tokenize(self, captions: Sequence[str]) -> list[str]:
        return [" ".join(split_words(caption, tokenizer=self.name)) for caption in captions]
