"""How far scores would move with other photos and seeds, and which differences exceed that."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, combinations, pairwise
from typing import Generic, TypeVar

import numpy as np

from captionbench.scoring.registry import is_lower_better
from captionbench.scoring.results import Statistics
from captionbench.scoring.totals import score_of
from captionbench.scoring.uncertainty import LEVEL, Error, Luck, holm, lucks_of, paired_p

RESAMPLES = 4000
LEAST_UNITS_TO_TRUST = 100  # With fewer, only large gaps show, and intervals are a little narrow.
_DRAWS_AT_ONCE = 1 << 22
_DEVIATIONS_IN_A_MARGIN = 1.959964
Name = TypeVar("Name", bound=Hashable)


@dataclass(frozen=True)
class ScoreInterval:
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
    """A table of systems: their scores on all images, and on each of the same resamples of them.

    A system's `shares` are (runs, units): each unit's part in each run's score, by the jackknife.
    A test is corrected for all pairs of the table, unless `p_of_pairs` has another p for its pair.
    No score can pass `most`.
    """

    scores: dict[Name, float]
    draws: dict[Name, np.ndarray]
    lower_is_better: bool
    shares: dict[Name, np.ndarray]
    lucks: dict[Name, Luck]
    most: float
    p_of_pairs: Mapping[frozenset[Name], float] = field(default_factory=dict)

    @property
    def units(self) -> int:
        return next(iter(self.shares.values())).shape[1]

    def ranked(self, names: Iterable[Name]) -> list[Name]:
        """From the best down."""
        return sorted(names, key=self.scores.__getitem__, reverse=not self.lower_is_better)

    def estimates(self, names: Iterable[Name]) -> dict[Name, ScoreInterval]:
        """Each is tested against the best of these."""
        best = self.ranked(names := list(names))[0]
        return {
            name: ScoreInterval(self.scores[name], *self.interval(name), self.p(best, name))
            for name in names
        }

    def interval(self, name: Name) -> tuple[float, float]:
        """The resamples give it its shape. It is then stretched for few units, and for seeds."""
        score, draws = self.scores[name], self.draws[name]
        margin = Error.of(self.shares[name].mean(axis=0), [self.lucks[name]]).margin()
        reach = np.array([-margin, margin])
        if (spread := _DEVIATIONS_IN_A_MARGIN * draws.std()) > 1e-6:
            middle = np.quantile(draws, [LEVEL / 2, 1 - LEVEL / 2]) - score
            reach = middle * max(1, margin / spread)
        low, high = (score + reach).tolist()
        return max(0.0, low) if draws.min() >= 0 else low, min(high, self.most)

    def p(self, first: Name, second: Name) -> float:
        return 1.0 if first == second else self._p_values[frozenset((first, second))]

    def p_alone(self, first: Name, second: Name) -> float:
        """Not corrected, for a comparison that was settled on beforehand."""
        return paired_p(*self._pair(first, second))

    def beats(self, first: Name, second: Name) -> bool:
        return self.p(first, second) < LEVEL and self.ranked([first, second])[0] == first

    def error(self, first: Name, second: Name) -> Error:
        return Error.of(*self._pair(first, second))

    def gap(self, first: Name, second: Name) -> Gap:
        points = self.scores[first] - self.scores[second]
        margin = self.error(first, second).margin()
        return Gap(points, points - margin, points + margin)

    def _pair(self, first: Name, second: Name) -> tuple[np.ndarray, list[Luck]]:
        differences = self.shares[first].mean(axis=0) - self.shares[second].mean(axis=0)
        return differences, [self.lucks[first], self.lucks[second]]

    @cached_property
    def _p_values(self) -> dict[frozenset[Name], float]:
        pairs = list(combinations(self.scores, 2))
        corrected = holm(np.array([self.p_alone(*pair) for pair in pairs]))
        of_all = dict(zip(map(frozenset, pairs), corrected.tolist(), strict=True))
        return {**of_all, **self.p_of_pairs}


def resample(
    key: str,
    systems: Mapping[Name, Sequence[np.ndarray]],
    groups: Sequence[Hashable] | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    trained: Collection[Name] = (),
    folds: Sequence[int] | None = None,
) -> Resampled[Name]:
    """For the metric `key`. A system's score is the mean over its runs.

    Each run has a row of statistics for each of the same images. Images with the same label in
    `groups` are drawn together. The `trained` systems had a seed's luck, even if they have only
    one run. With cross-validation, `folds` has each image's.
    """
    return _resampled_together({key: systems}, groups, resamples, seed, trained, folds)[key]


def _resampled_together(
    by_key: Mapping[str, Mapping[Name, Sequence[np.ndarray]]],
    groups: Sequence[Hashable] | None,
    resamples: int,
    seed: int,
    trained: Collection[Name],
    folds: Sequence[int] | None,
) -> dict[str, Resampled[Name]]:
    """Metrics of the same images share their draws, which take most of the time."""
    units = [
        _summed_by_group(np.stack([*chain(*systems.values())], axis=1), groups)
        for systems in by_key.values()
    ]
    if folds is not None and groups is not None:
        folds = list(dict(zip(groups, folds, strict=True)).values())
    by_unit = None if folds is None else np.array(folds)
    each = zip(by_key.items(), units, _resampled_totals(units, resamples, seed), strict=True)
    return {
        key: _table(key, systems, own, totals, trained, by_unit)
        for (key, systems), own, totals in each
    }


def _table(
    key: str,
    systems: Mapping[Name, Sequence[np.ndarray]],
    units: np.ndarray,
    resampled_totals: np.ndarray,
    trained: Collection[Name],
    folds: np.ndarray | None,
) -> Resampled[Name]:
    """`units` are (units, runs, statistics), and `folds` has each unit's."""
    scores = score_of(key, units.sum(axis=0))
    draws = score_of(key, resampled_totals)  # (resamples, runs)
    shares = _jackknifed(key, units, scores)
    ends = accumulate(map(len, systems.values()), initial=0)
    runs = {name: slice(*span) for name, span in zip(systems, pairwise(ends), strict=True)}
    shares_by_name = {name: shares[own] for name, own in runs.items()}
    lucks = lucks_of(list(shares_by_name.values()), [name in trained for name in runs], folds)
    is_share = "cider" not in key and score_of(key, units).max() <= 100
    return Resampled(
        {name: float(scores[own].mean()) for name, own in runs.items()},
        {name: draws[:, own].mean(axis=1) for name, own in runs.items()},
        is_lower_better(key),
        shares_by_name,
        dict(zip(runs, lucks, strict=True)),
        100.0 if is_share else np.inf,
    )


def resample_metrics(
    keys: Iterable[str],
    systems: Mapping[Name, Sequence[Statistics]],
    groups: Mapping[str, str],
    trained: Collection[Name] = (),
    folds: Mapping[str, int] | None = None,
) -> dict[str, Resampled[Name]]:
    """`resample` for each key, of the systems that have it. `groups` and `folds` are by image."""
    by_images: dict[tuple[str, ...], dict[str, dict[Name, list[np.ndarray]]]] = defaultdict(dict)
    for key in (keys := list(keys)):
        having = {name: runs for name, runs in systems.items() if all(key in r.rows for r in runs)}
        images = tuple(next(iter(having.values()))[0].images_of(key))
        by_images[images][key] = {n: [run.rows[key] for run in runs] for n, runs in having.items()}
    found: dict[str, Resampled[Name]] = {}
    for images, by_key in by_images.items():
        units, own_folds = units_of(images, groups), [folds[i] for i in images] if folds else None
        found |= _resampled_together(by_key, units, RESAMPLES, 0, trained, own_folds)
    return {key: found[key] for key in keys}


def estimate(
    key: str,
    systems: Mapping[str, np.ndarray],
    groups: Sequence[Hashable] | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, ScoreInterval]:
    """As `resample`, for systems of one run each."""
    runs = {name: [statistics] for name, statistics in systems.items()}
    return resample(key, runs, groups, resamples, seed).estimates(systems)


def units_of(images: Iterable[str], groups: Mapping[str, str] | None) -> list[tuple[bool, str]]:
    """What each image is drawn as: its group, or itself if it has none."""
    return [(True, groups[i]) if groups and i in groups else (False, i) for i in images]


def _jackknifed(key: str, units: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(runs, units), with each run's score as its mean. For a plain mean, the units' own scores."""
    if len(units) < 2:
        return scores[:, None]
    without = score_of(key, units.sum(axis=0) - units)
    return (scores + (len(units) - 1) * (without.mean(axis=0) - without)).T


def _summed_by_group(statistics: np.ndarray, groups: Sequence[Hashable] | None) -> np.ndarray:
    if groups is None:
        return statistics
    numbers = {label: number for number, label in enumerate(dict.fromkeys(groups))}
    sums = np.zeros((len(numbers), *statistics.shape[1:]))
    np.add.at(sums, [numbers[label] for label in groups], statistics)
    return sums


def _resampled_totals(tables: Sequence[np.ndarray], resamples: int, seed: int) -> list[np.ndarray]:
    """Each of (units, ...) to (resamples, ...)."""
    random, count = np.random.default_rng(seed), len(tables[0])
    columns = np.concatenate([units.reshape(count, -1) for units in tables], axis=1)
    step, parts = max(1, _DRAWS_AT_ONCE // count), []
    for start in range(0, resamples, step):
        draws = random.integers(count, size=(min(step, resamples - start), count))
        draws += count * np.arange(len(draws))[:, None]  # Each resample is counted apart.
        times_drawn = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        parts.append(times_drawn.astype(float) @ columns)
    totals = np.hsplit(np.concatenate(parts), list(accumulate(one[0].size for one in tables[:-1])))
    return [own.reshape(-1, *units.shape[1:]) for own, units in zip(totals, tables, strict=True)]
