"""How far scores would move on other images like these, and which differences exceed that."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from captionbench.scoring.totals import score_of

RESAMPLES = 4000
LEVEL = 0.05
_DRAWS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Estimate:
    """A score with its 95% interval. `p` is of its test against the best; the best's own is 1."""

    score: float
    low: float
    high: float
    p: float

    @property
    def is_worse(self) -> bool:
        return self.p < LEVEL


def estimate(
    key: str,
    systems: Mapping[str, np.ndarray],
    groups: Sequence[Hashable] | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, Estimate]:
    """For the metric `key`. Each system has a row of statistics for each of the same images.

    Images with the same label in `groups` are drawn together.
    """
    units = _summed_by_group(np.stack(list(systems.values()), axis=1), groups)
    scores = score_of(key, units.sum(axis=0))
    resampled = score_of(key, _resampled_totals(units, resamples, seed))  # (resamples, systems)
    lows, highs = np.quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2], axis=0)
    columns = zip(systems, scores, lows, highs, _against_the_best(scores, resampled), strict=True)
    return {name: Estimate(*map(float, figures)) for name, *figures in columns}


def _summed_by_group(statistics: np.ndarray, groups: Sequence[Hashable] | None) -> np.ndarray:
    if groups is None:
        return statistics
    numbers = {label: number for number, label in enumerate(dict.fromkeys(groups))}
    sums = np.zeros((len(numbers), *statistics.shape[1:]))
    np.add.at(sums, [numbers[label] for label in groups], statistics)
    return sums


def _resampled_totals(units: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """Every system gets the same draws, which is what makes the test a paired one."""
    random, count = np.random.default_rng(seed), len(units)
    step, parts = max(1, _DRAWS_AT_ONCE // count), []
    for start in range(0, resamples, step):
        rows = min(step, resamples - start)
        draws = random.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
        times_drawn = np.bincount(draws.ravel(), minlength=rows * count).reshape(rows, count)
        parts.append(np.tensordot(times_drawn.astype(float), units, axes=1))
    return np.concatenate(parts)


def _against_the_best(scores: np.ndarray, resampled: np.ndarray) -> np.ndarray:
    """P-values from the largest standardised difference between any two systems.

    Any two, and not only those with the best, since the best was picked on these same images.
    """
    noise = resampled - scores
    largest = np.zeros(len(noise))
    for first, second in combinations(noise.T, 2):
        difference = first - second
        largest = np.maximum(largest, np.abs(difference) / _spread(difference))
    best = scores.argmax()
    gaps = (scores[best] - scores) / _spread(noise[:, [best]] - noise)
    return (1 + (largest[:, None] >= gaps - 1e-3).sum(axis=0)) / (1 + len(largest))


def _spread(differences: np.ndarray) -> np.ndarray:
    """With a floor above rounding errors, for two systems that wrote the same captions."""
    return np.maximum(differences.std(axis=0), 1e-6)
