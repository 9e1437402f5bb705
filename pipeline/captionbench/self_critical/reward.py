"""What a sampled caption is worth."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np

from captionbench.datasets.vocabulary import END, UNK, Vocabulary
from captionbench.training.cider import CiderD

# As many as it takes to pad a caption with one: "on a table at a table".
WORDS_LOST_FOR_A_REPEAT = 3


class Reward:
    """CIDEr-D against the training captions, whole and with their rare words.

    The end mark counts as a word. Else a caption would gain by ending in "with a".

    CIDEr-D alone makes captions short, which costs METEOR and SPICE. So each word earns
    `length_bonus`, up to the training captions' mean length, less some for a repeated word pair.
    """

    def __init__(
        self, captions: Iterable[Sequence[str]], vocabulary: Vocabulary, length_bonus: float = 0.0
    ) -> None:
        numbers = {word: n for n, word in enumerate(vocabulary.words) if n > UNK}

        def tokens(text: str) -> list[Hashable]:
            return [*(numbers.get(word, word) for word in vocabulary.split(text)), END]

        references = [list(map(tokens, texts)) for texts in captions]
        self._cider = CiderD(references)
        self._usual_length = round(fmean(len(words) for own in references for words in own))
        self._length_bonus = length_bonus

    def __call__(
        self, images: Sequence[int], samples: Sequence[Sequence[Sequence[int]]]
    ) -> np.ndarray:
        """(images, samples). `images` are places in the captions."""
        paid = np.array([list(map(self._paid_words, drawn)) for drawn in samples])
        return self._cider.scores(images, samples) + self._length_bonus * paid

    def _paid_words(self, words: Sequence[int]) -> int:
        pairs = list(pairwise(words))
        repeats = len(pairs) - len(set(pairs))
        return min(len(words), self._usual_length) - WORDS_LOST_FOR_A_REPEAT * repeats
