"""How well photos' features predict their captions' words, in closed form.

Shapes: N photos, R regions, D feature width, V words. docs/ranking.md gives the method.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from captionbench.core.errors import UserError

FOLDS = 20
LEAST_PHOTOS_OF_A_WORD = 3
PENALTIES = np.logspace(-3, 3, 25)  # for a kernel whose diagonal is 1


@dataclass(frozen=True)
class Fit:
    """`score` is the share of the variance that is explained, × 100.

    `without` is the same with each fold of the photos left out in turn, for the jackknife.
    """

    score: float
    without: np.ndarray

    @property
    def margin(self) -> float:
        """Half the width of its 95% interval."""
        folds = len(self.without)
        return float(stats.t.ppf(0.975, folds - 1) * np.sqrt((folds - 1) * self.without.var()))

    def beats(self, other: "Fit") -> bool:
        """By a paired test at 5%. Both must be of the same photos."""
        gap = Fit(self.score - other.score, self.without - other.without)
        return gap.score > gap.margin + 1e-6


def word_targets(words_of_photos: Sequence[Sequence[str]]) -> np.ndarray:
    """(N, V): each photo's tf-idf vector, of unit length."""
    counts = list(map(Counter, words_of_photos))
    photos_with = Counter(word for own in counts for word in own)
    kept = [w for w, n in photos_with.items() if LEAST_PHOTOS_OF_A_WORD <= n < len(counts)]
    if not kept:
        raise UserError(
            f"In the captions of {len(counts)} training photos, no word is in three photos or more "
            "and missing from another, so there is nothing to predict. Check that the captions "
            "differ, add photos, or for a script without spaces set data.tokenizer to characters."
        )
    places = {word: place for place, word in enumerate(sorted(kept))}
    targets = np.zeros((len(counts), len(kept)))
    for row, own in zip(targets, counts, strict=True):
        for word in own.keys() & places.keys():
            row[places[word]] = own[word] * np.log(len(counts) / photos_with[word])
    return unit_rows(targets)


def summary_of(regions: np.ndarray) -> np.ndarray:
    """(N, R, D) to the (N, D) that `kernel_of` takes. Each region is layer-normalised first."""
    values = regions.astype(np.float32)
    values -= values.mean(axis=2, keepdims=True)
    return (values / np.maximum(values.std(axis=2, keepdims=True), 1e-12)).mean(axis=1)


def kernel_of(summaries: np.ndarray) -> np.ndarray:
    """(N, N), the likeness of each two photos.

    Channels keep their sizes: standardising them ordered encoders less as training does.
    """
    inputs = unit_rows(summaries.astype(float) - summaries.mean(axis=0, dtype=float))
    return inputs @ inputs.T


def unit_rows(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)


def ridge_fit(kernel: np.ndarray, targets: np.ndarray) -> Fit:
    """Kernel ridge regression with an intercept. Each photo is predicted from all the others."""
    count = len(targets)
    centring = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(centring @ kernel @ centring)
    vectors = centring @ vectors  # which frees the intercept from the penalty
    projected, squares = vectors.T @ targets, vectors**2

    def error(penalty: float) -> float:
        shares = 1 / (values + penalty)
        return _error(vectors @ (shares[:, None] * projected), squares @ shares)

    inverse = vectors / (values + min(PENALTIES, key=error)) @ vectors.T
    weights = inverse @ targets

    def score(left_out: np.ndarray) -> float:
        # The inverse for the other photos follows from this one, with no new decomposition.
        kept, across = ~left_out, inverse[np.ix_(~left_out, left_out)]
        change = np.linalg.solve(inverse[np.ix_(left_out, left_out)], across.T).T
        diagonal = inverse.diagonal()[kept] - (change * across).sum(axis=1)
        by_features = _error(weights[kept] - change @ weights[left_out], diagonal)
        own = targets[kept]
        by_mean = _error(own - own.mean(axis=0), np.full(len(own), 1 - 1 / len(own)))
        return 100 * (1 - by_features / by_mean) if by_mean > 1e-12 else 0.0

    folds = np.arange(count) % FOLDS
    without = [score(folds == fold) for fold in range(min(FOLDS, count))]
    return Fit(score(np.zeros(count, bool)), np.array(without))


def _error(weights: np.ndarray, diagonal: np.ndarray) -> float:
    """The summed squares of the leave-one-out residuals."""
    return float(((weights**2).sum(axis=1) / diagonal**2).sum())
