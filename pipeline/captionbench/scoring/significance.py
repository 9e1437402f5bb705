"""How far scores would move on other images like these, and which differences exceed that."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, combinations, pairwise
from typing import Generic, TypeVar

import numpy as np

from captionbench.scoring.registry import is_lower_better
from captionbench.scoring.results import Statistics
from captionbench.scoring.totals import score_of

RESAMPLES = 4000
LEVEL = 0.05
LEAST_UNITS_TO_TRUST = 100  # with fewer, the intervals are too narrow
_DRAWS_AT_ONCE = 1 << 22
Name = TypeVar("Name", bound=Hashable)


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


@dataclass(frozen=True)
class Gap:
    """How far one system is ahead of another, with the 95% interval of that one difference."""

    points: float
    low: float
    high: float


@dataclass(frozen=True)
class Resampled(Generic[Name]):
    """Systems' scores on all images, and on each of the same resamples of them."""

    scores: dict[Name, float]
    draws: dict[Name, np.ndarray]
    lower_is_better: bool = False

    def estimates(self, names: Iterable[Name]) -> dict[Name, Estimate]:
        """Each is tested against the best of these."""
        names = list(names)
        scores, draws = np.array([self.scores[name] for name in names]), self._stacked(names)
        sign = -1 if self.lower_is_better else 1
        p_values = _against_the_best(sign * scores, sign * draws)
        columns = zip(names, scores, *_middle(draws), p_values, strict=True)
        return {name: Estimate(*map(float, figures)) for name, *figures in columns}

    def gap(self, first: Name, second: Name) -> Gap:
        low, high = _middle(self.draws[first] - self.draws[second])
        return Gap(self.scores[first] - self.scores[second], float(low), float(high))

    def share_first(self, name: Name, among: Iterable[Name]) -> float:
        """How often it is highest, of the resamples. Systems that tie share the place."""
        draws = self._stacked(among)
        top = draws.max(axis=1) - 1e-9
        return float(((self.draws[name] >= top) / (draws >= top[:, None]).sum(axis=1)).mean())

    def _stacked(self, names: Iterable[Name]) -> np.ndarray:
        return np.column_stack([self.draws[name] for name in names])


def resample(
    key: str,
    systems: Mapping[Name, Sequence[np.ndarray]],
    groups: Sequence[Hashable] | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Resampled[Name]:
    """For the metric `key`. A system's score is the mean over its runs.

    Each run has a row of statistics for each of the same images. Images with the same label in
    `groups` are drawn together.
    """
    units = _summed_by_group(np.stack([*chain(*systems.values())], axis=1), groups)
    scores = score_of(key, units.sum(axis=0))
    draws = score_of(key, _resampled_totals(units, resamples, seed))  # (resamples, runs)
    ends = accumulate(map(len, systems.values()), initial=0)
    runs = {name: slice(*span) for name, span in zip(systems, pairwise(ends), strict=True)}
    return Resampled(
        {name: float(scores[own].mean()) for name, own in runs.items()},
        {name: draws[:, own].mean(axis=1) for name, own in runs.items()},
        is_lower_better(key),
    )


def resample_metrics(
    keys: Iterable[str], systems: Mapping[Name, Sequence[Statistics]], groups: Mapping[str, str]
) -> dict[str, Resampled[Name]]:
    """`resample` for each of `keys`, from each system's runs. `groups` is by image."""
    first = next(iter(systems.values()))[0]
    return {
        key: resample(
            key,
            {name: [run.rows[key] for run in runs] for name, runs in systems.items()},
            units_of(first.images_of(key), groups),
        )
        for key in keys
    }


def estimate(
    key: str,
    systems: Mapping[str, np.ndarray],
    groups: Sequence[Hashable] | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, Estimate]:
    """As `resample`, for systems of one run each."""
    runs = {name: [statistics] for name, statistics in systems.items()}
    return resample(key, runs, groups, resamples, seed).estimates(systems)


def units_of(images: Iterable[str], groups: Mapping[str, str] | None) -> list[tuple[bool, str]]:
    """What each image is drawn as: its group, or itself if it has none."""
    return [(True, groups[i]) if groups and i in groups else (False, i) for i in images]


def _middle(draws: np.ndarray) -> np.ndarray:
    return np.quantile(draws, [LEVEL / 2, 1 - LEVEL / 2], axis=0)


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
