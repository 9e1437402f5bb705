"""The error of a score or of a gap, from both the choice of photos and the luck of the seed.

A unit is a photo, or a group of photos that go together. docs/verdicts.md gives the formulas.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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


def lucks_of(systems: Sequence[np.ndarray]) -> list[Luck]:
    """Each is (runs, units), and a run's score is the mean of its row.

    A few seeds often agree by chance, so no system is taken to be steadier than the table's mean.
    """
    passing, lasting = {}, {}  # for one run, by place
    for place, shares in enumerate(systems):
        runs, units = shares.shape
        if runs > 1 and units > 1:
            scores = shares.mean(axis=1)
            rest = shares - scores[:, None] - shares.mean(axis=0) + scores.mean()
            passing[place] = float((rest**2).sum()) / ((runs - 1) * (units - 1) * units)
            lasting[place] = float(scores.var(ddof=1)) - passing[place]
    least = max(0.0, fmean(lasting.values() or [0]))
    # Both systems of a pair lean on the same mean, so each may count only half of its freedom.
    freedom = sum(len(systems[place]) - 1 for place in lasting) / 2
    return [
        Luck(runs, passing[place] / runs, max(least, lasting[place]) / runs, max(runs - 1, freedom))
        if place in lasting
        else Luck(runs)
        for place, runs in enumerate(map(len, systems))
    ]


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
        return max(_ROUNDING, self.photos + sum(luck.lasting for luck in self.lucks)) ** 0.5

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
                luck = Luck(runs, luck.passing * share * fewer, luck.lasting * share, freedom)
            lucks.append(luck)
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
