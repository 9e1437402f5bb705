"""What a sampled caption is worth."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from captionbench.datasets.vocabulary import END, UNK, Vocabulary
from captionbench.training.cider import CiderD


class Reward:
    """CIDEr-D against the training captions, whole and with their rare words.

    The end mark counts as a word. Else a caption would gain by ending in "with a".
    """

    def __init__(self, captions: Iterable[Sequence[str]], vocabulary: Vocabulary) -> None:
        numbers = {word: n for n, word in enumerate(vocabulary.words) if n > UNK}

        def tokens(text: str) -> list[Hashable]:
            return [*(numbers.get(word, word) for word in vocabulary.split(text)), END]

        self._cider = CiderD([list(map(tokens, texts)) for texts in captions])

    def __call__(
        self, images: Sequence[int], samples: Sequence[Sequence[Sequence[int]]]
    ) -> np.ndarray:
        """(images, samples). `images` are places in the captions."""
        return self._cider.scores(images, samples)
