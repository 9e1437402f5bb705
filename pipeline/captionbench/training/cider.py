"""CIDEr-D (Vedantam et al., 2015) for choosing checkpoints.

It equals pycocoevalcap's on the same words. It is written again so that training needs no more
than torch, and so that the references are weighed once, not after every epoch.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

LONGEST_NGRAM = 4
LENGTH_SIGMA = 6.0
Words = Sequence[str]
Ngram = tuple[str, ...]


class CiderD:
    def __init__(self, references: Sequence[Sequence[Words]]) -> None:
        self._log_images = math.log(len(references))
        self._images_with: Counter[Ngram] = Counter()
        for captions in references:
            self._images_with.update({ngram for words in captions for ngram in _ngrams(words)})
        self._references = [[self._weigh(words) for words in captions] for captions in references]

    def score(self, candidates: Sequence[Words]) -> float:
        """The mean over images, × 100, of one candidate for each."""
        pairs = zip(map(self._weigh, candidates), self._references, strict=True)
        return 1000 * fmean(fmean(own.similarity(ref) for ref in refs) for own, refs in pairs)

    def _weigh(self, words: Words) -> "_Weighted":
        weights = {
            ngram: count * (self._log_images - math.log(max(1, self._images_with[ngram])))
            for ngram, count in _ngrams(words).items()
        }
        return _Weighted(weights, len(words))


class _Weighted:
    """A caption as tf-idf weights of its n-grams."""

    def __init__(self, weights: dict[Ngram, float], words: int) -> None:
        self.weights = weights
        self.length = max(0, words - 1)  # the reference implementation counts bigrams
        self.norms = {
            n: math.hypot(*(weight for ngram, weight in weights.items() if len(ngram) == n))
            for n in range(1, LONGEST_NGRAM + 1)
        }

    def similarity(self, reference: "_Weighted") -> float:
        cosines = sum(
            min(weight, other) * other / (self.norms[len(ngram)] * reference.norms[len(ngram)])
            for ngram, weight in self.weights.items()
            if (other := reference.weights.get(ngram))
        )
        length_factor = math.exp(-((self.length - reference.length) ** 2) / (2 * LENGTH_SIGMA**2))
        return length_factor * cosines / LONGEST_NGRAM


def _ngrams(words: Words) -> Counter[Ngram]:
    return Counter(
        tuple(words[start : start + n])
        for n in range(1, LONGEST_NGRAM + 1)
        for start in range(len(words) - n + 1)
    )
