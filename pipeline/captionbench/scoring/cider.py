"""CIDEr-D (Vedantam et al., 2015), for scores, for choosing checkpoints and as a reward.

With the standard tolerance of length, it equals pycocoevalcap's on the same words. It is written
again so that training needs no more than numpy, and a batch of sampled captions takes milliseconds.

Shapes: C captions, K candidates for an image, M its references, G n-grams, O their four orders.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, count
from statistics import fmean

import numpy as np

from captionbench.scoring.ngrams import LONGEST_NGRAM, distinct, in_parts, ngrams_of

STANDARD_TOLERANCE = 6.0  # words; the sigma of the penalty for another length than a reference's
TOLERANCE_PER_WORD = 0.4
Words = Sequence[Hashable]


def tolerance_for(references: Iterable[Iterable[Words]]) -> float:
    """The standard one suits a sentence. It gives 0 to a true paragraph that is a line short."""
    usual_length = fmean(map(len, chain(*references)))
    return max(STANDARD_TOLERANCE, TOLERANCE_PER_WORD * usual_length)


def are_long(references: Iterable[Iterable[Words]]) -> bool:
    return tolerance_for(references) > STANDARD_TOLERANCE


class CiderD:
    """The document frequencies are those of all the references, whichever images are scored."""

    def __init__(self, references: Sequence[Sequence[Words]], is_standard: bool = False) -> None:
        self.tolerance = STANDARD_TOLERANCE if is_standard else tolerance_for(references)
        self._numbers: dict[Hashable, int] = defaultdict(count(1).__next__)
        self._references = [list(map(self._numbered, captions)) for captions in references]
        once_per_image = []
        for images in in_parts(len(references)):
            captions, image_of, _ = self._references_of(images)
            ngrams = ngrams_of(captions)
            once_per_image.append(ngrams.key[distinct(image_of[ngrams.caption], ngrams.key)[0]])
        self._keys, self._images_with = np.unique(
            np.concatenate(once_per_image), return_counts=True
        )

    def score(self, candidates: Sequence[Words]) -> float:
        """The mean over images, × 100, of one candidate for each."""
        return 100 * float(self.by_image(candidates).mean())

    def by_image(self, candidates: Sequence[Words]) -> np.ndarray:
        """(images,), on pycocoevalcap's scale, of one candidate for each."""
        if len(candidates) != len(self._references):
            raise ValueError(f"{len(candidates)} candidates for {len(self._references)} images")
        parts = in_parts(len(candidates))
        each = [self.scores(images, [[candidates[i]] for i in images]) for images in parts]
        return np.concatenate(each)[:, 0]

    def scores(self, images: Sequence[int], candidates: Sequence[Sequence[Words]]) -> np.ndarray:
        """(images, K), on pycocoevalcap's scale. `images` are places in the references."""
        references, image_of, place_of = self._references_of(images)
        per_image = len(candidates[0])
        own = [self._numbered(words) for captions in candidates for words in captions]
        # The candidates take the first K places of each image, and its references the rest.
        own_image, own_place = np.divmod(np.arange(len(own)), per_image)
        image_of, place_of = np.r_[own_image, image_of], np.r_[own_place, place_of + per_image]
        ngrams, places = ngrams_of(own + references), place_of.max() + 1
        image, place = image_of[ngrams.caption], place_of[ngrams.caption]
        weight = ngrams.times * self._rarity(ngrams.key)

        norms = np.zeros((places, len(images), LONGEST_NGRAM))
        np.add.at(norms, (place, image, ngrams.order), weight**2)
        norms = np.sqrt(norms, where=norms > 0, out=np.ones_like(norms))
        # The reference implementation's length is the number of bigrams.
        lengths = np.zeros((places, len(images)))
        lengths[place_of, image_of] = [max(0, len(words) - 1) for words in own + references]
        apart = lengths[:per_image, None] - lengths[per_image:]  # (K, M, images)

        first, column = distinct(image, ngrams.key)
        table = np.zeros((places, len(first)))
        table[place, column] = weight
        shared = table[:per_image].any(axis=0) & table[per_image:].any(axis=0)
        table, image, order = table[:, shared], image[first][shared], ngrams.order[first][shared]
        norms = norms[:, image, order]
        clipped = np.minimum(table[:per_image, None], table[per_image:]) / norms[:per_image, None]
        terms = clipped * (table / norms)[per_image:]  # (K, M, G)
        terms *= np.exp(-(apart**2) / (2 * self.tolerance**2))[..., image]
        totals = [np.bincount(image, row, len(images)) for row in terms.sum(axis=1)]
        reference_counts = np.bincount(image_of[len(own) :])
        return 10 * np.transpose(totals) / LONGEST_NGRAM / reference_counts[:, None]

    def _numbered(self, words: Words) -> list[int]:
        return [self._numbers[word] for word in words]

    def _references_of(
        self, images: Sequence[int]
    ) -> tuple[list[list[int]], np.ndarray, np.ndarray]:
        """In one list, with each one's place in `images` and its place in that image."""
        found = [self._references[image] for image in images]
        places = np.array([(i, j) for i, own in enumerate(found) for j in range(len(own))])
        return list(chain(*found)), places[:, 0], places[:, 1]

    def _rarity(self, keys: np.ndarray) -> np.ndarray:
        wanted, back = np.unique(keys, return_inverse=True)  # In order, they are found far sooner.
        start, end = (np.searchsorted(self._keys, wanted, side) for side in ("left", "right"))
        images_with = np.ones(len(wanted))
        images_with[end > start] = self._images_with[start[end > start]]
        # Of the ratio, so that an n-gram of every image weighs exactly 0, whatever log rounds to.
        return np.log(len(self._references) / images_with)[back]
