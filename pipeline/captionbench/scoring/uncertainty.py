"""The error of a score or of a gap, from both the choice of photos and the luck of the seed.

A unit is a photo, or a group of photos that go together. docs/verdicts.md gives the formulas.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.special import stdtr, stdtrit

LEVEL = 0.05
MOST_UNITS_TO_ENUMERATE = 20
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Luck:
    """What other training runs would change in the mean of a system's runs, as variances.

    `passing` is from runs that differ photo by photo, which more photos would average away.
    `lasting` is from some runs being better than others throughout. `freedom` says how well it is
    known.
    """

    runs: int
    passing: float = 0.0
    lasting: float = 0.0
    freedom: float = 1.0


def lucks_of(
    systems: Sequence[np.ndarray], are_trained: Sequence[bool], folds: np.ndarray | None = None
) -> list[Luck]:
    """Each is (runs, units), and a run's score is the mean of its row. `folds` is by unit.

    A few seeds often agree by chance, so no system is taken to be steadier than the table's mean.
    That mean also stands in for the luck of a system that was trained only once.
    """
    seen = {n: _between_seeds(own) for n, own in enumerate(systems) if min(own.shape) > 1}
    # Both systems of a pair lean on the same mean, so each may count only half of its freedom.
    freedom = sum(luck.freedom for luck in seen.values()) / 2
    if not seen and folds is not None and len(systems) > 1 and 1 < len(set(folds)) < len(folds):
        seen = dict(enumerate(_between_folds(np.concatenate(systems), folds)))
        freedom = sum(luck.freedom for luck in seen.values()) / 2
    passing = fmean([luck.passing * luck.runs for luck in seen.values()] or [0])
    least = max(0.0, fmean([luck.lasting * luck.runs for luck in seen.values()] or [0]))

    def luck_of(place: int, runs: int) -> Luck:
        if own := seen.get(place):
            # On few photos its own figure is mostly noise, so only a clear excess counts.
            lasting = max(least / runs, own.lasting - 2 * own.passing)
            return Luck(runs, own.passing, lasting, max(own.freedom, freedom))
        return Luck(runs, passing, least, freedom) if seen and are_trained[place] else Luck(runs)

    return [luck_of(place, len(own)) for place, own in enumerate(systems)]


def _between_seeds(shares: np.ndarray) -> Luck:
    """Its `lasting` may be negative, which the mean over systems needs."""
    (runs, units), scores = shares.shape, shares.mean(axis=1)
    rest = shares - scores[:, None] - shares.mean(axis=0) + scores.mean()
    passing = float((rest**2).sum()) / ((runs - 1) * (units - 1) * units)
    return Luck(runs, passing / runs, (float(scores.var(ddof=1)) - passing) / runs, runs - 1)


def _between_folds(shares: np.ndarray, folds: np.ndarray) -> Iterator[Luck]:
    """Of (systems, units). Each fold is a training run, whose luck shows against the others."""
    systems, units = shares.shape
    leads = (shares - shares.mean(axis=0)) * (systems / (systems - 1)) ** 0.5
    _, fold_of, sizes = np.unique(folds, return_inverse=True, return_counts=True)
    count = len(sizes)
    for lead in leads:
        means = np.bincount(fold_of, lead) / sizes
        passing = float(((lead - means[fold_of]) ** 2).sum() / (units - count) * (1 / sizes).mean())
        lasting = float(means.var(ddof=1)) - passing
        yield Luck(1, passing / count, lasting / count, (count - 1) * (systems - 1) / systems)


@dataclass(frozen=True)
class Error:
    """Of one system's score, or of the gap between two. `photos` is the variance over `units`."""

    photos: float
    units: int
    lucks: Sequence[Luck]

    @classmethod
    def of(cls, shares: np.ndarray, lucks: Sequence[Luck]) -> "Error":
        """`shares` has a value for each unit, whose mean is the score or the gap."""
        variance = shares.var(ddof=1) / len(shares) if len(shares) > 1 else 0.0
        return cls(float(variance), len(shares), lucks)

    @property
    def size(self) -> float:
        return max(_ROUNDING, self.photos + self.lasting) ** 0.5

    @property
    def lasting(self) -> float:
        return sum(luck.lasting for luck in self.lucks)

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom: few, where the error rests on few seeds."""
        doubt = self.photos**2 / max(1, self.units - 1)
        doubt += sum((luck.passing + luck.lasting) ** 2 / luck.freedom for luck in self.lucks)
        return max(1.0, self.size**4 / doubt) if doubt else max(1.0, self.units - 1)

    def margin(self, level: float = LEVEL) -> float:
        """Half the width of the interval that misses the truth with the chance `level`."""
        return float(stdtrit(self.freedom, 1 - level / 2)) * self.size

    def p(self, gap: float) -> float:
        return float(2 * stdtr(self.freedom, -abs(gap) / self.size)) if self.units > 1 else 1.0

    def with_more(self, units: int, runs: int) -> "Error":
        """As it would be on so many units, with so many runs of each system that has several."""
        fewer, lucks = self.units / units, []
        for luck in self.lucks:
            if luck.runs > 1:
                share, freedom = luck.runs / runs, luck.freedom * (runs - 1) / (luck.runs - 1)
                luck = Luck(runs, luck.passing * share, luck.lasting * share, freedom)
            lucks.append(replace(luck, passing=luck.passing * fewer))
        steady = max(0.0, self.photos - sum(luck.passing for luck in self.lucks))
        return Error(steady * fewer + sum(luck.passing for luck in lucks), units, lucks)


def paired_p(differences: np.ndarray, lucks: Sequence[Luck]) -> float:
    """Of one gap alone. Where few units differ, a t-test is unsafe, so an exact one must agree."""
    p = Error.of(differences, lucks).p(differences.mean())
    differing = differences[np.abs(differences) > 1e-6]
    return max(p, _by_every_swap(differing)) if len(differing) <= MOST_UNITS_TO_ENUMERATE else p


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction: the chance of even one false finding among them all is at most 5%."""
    order, corrected = np.argsort(p_values, kind="stable"), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)


def hochberg(p_values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The nth largest is multiplied by the nth factor, and none ends above a larger one."""
    order, corrected = np.argsort(-p_values, kind="stable"), np.empty(len(p_values))
    corrected[order] = np.minimum.accumulate(p_values[order] * factors)
    return corrected.clip(max=1)


def _by_every_swap(differences: np.ndarray) -> float:
    """The share of all ways to swap two systems' captions that give as large a gap."""
    halves = []
    for half in np.array_split(differences, 2):
        sums = np.zeros(1)
        for value in half:
            sums = np.concatenate([sums + value, sums - value])
        halves.append(np.sort(sums))
    first, second = halves
    smaller = np.searchsorted(second, abs(differences.sum()) - 1e-6 - first)
    return min(1.0, 2 * (1 - smaller.mean() / len(second)))
