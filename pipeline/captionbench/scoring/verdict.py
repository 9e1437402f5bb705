"""What held-out photos say of one system against the rest of its table, and what more they need."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Literal

import numpy as np
from scipy.special import stdtrit

from captionbench.scoring.significance import Gap, Name, Resampled
from captionbench.scoring.uncertainty import LEVEL, Error, hochberg

POWER = 0.8
SHARE_FOR_THE_PICK = 0.8  # of the 5%. The rest is for claims that another system beats it.
MOST_UNITS, MOST_RUNS = 1_000_000, 100
ChosenOn = Literal["other photos", "some of these photos", "these photos"]


@dataclass(frozen=True)
class Needs:
    """To show a gap four times in five. Each is None where nothing within reach would do.

    `smallest_gap` is what the present data can show. For the gap that was seen, it takes `units`
    with the present seeds, or `seeds` with the present units.
    """

    smallest_gap: float | None
    units: int | None
    seeds: int | None


@dataclass(frozen=True)
class Verdict(Generic[Name]):
    """On `pick`. The other systems are measurably `better`, `level` with it, or measurably `worse`.

    Each list begins with its best. `rival` is the best of all the others; `gap` is the pick's lead
    over it. `seeds` is the fewer runs of those two.
    """

    pick: Name
    place: int
    better: list[Name]
    level: list[Name]
    worse: list[Name]
    rival: Name
    gap: Gap
    p: float
    seeds: int
    needs: Needs


def tested_for(scored: Resampled[Name], pick: Name, chosen_on: ChosenOn) -> Resampled[Name]:
    """With one-sided tests for the pairs that have `pick`, which are all that a verdict needs."""
    if not (others := [name for name in scored.scores if name != pick]):
        return scored
    errors, overlap = (scored.error(pick, name) for name in others), 1.0
    if chosen_on == "other photos":  # where a lucky seed was lucky too
        overlap = min(1.0, 2 * max(error.lasting / error.size**2 for error in errors))
    # With full overlap, any pair of the tied systems might have been tested, either way round.
    tied = np.arange(1, len(others) + 1)
    chances = tied * (1 + overlap * tied)
    # No system can beat one that was picked for being the highest.
    share = 1.0 if chosen_on == "these photos" else SHARE_FOR_THE_PICK
    leads = np.array([scored.ranked([pick, name])[0] == pick for name in others])
    one_sided = np.array([scored.p_alone(pick, name) for name in others]) / 2
    ahead = hochberg(np.where(leads, one_sided, 1 - one_sided), chances / share)
    behind = (one_sided * len(others) / (1 - SHARE_FOR_THE_PICK)).clip(max=1)
    pairs = (frozenset((pick, name)) for name in others)
    p_values = np.where(leads, ahead, behind).tolist()
    return replace(scored, p_of_pairs=dict(zip(pairs, p_values, strict=True)))


def verdict_on(scored: Resampled[Name], pick: Name) -> Verdict[Name] | None:
    """None in a table of one. `scored` is what `tested_for` gave for this pick."""
    ranked = scored.ranked([pick, *(name for name in scored.scores if name != pick)])
    if not (others := [name for name in ranked if name != pick]):
        return None
    better = [name for name in others if scored.beats(name, pick)]
    worse = [name for name in others if scored.beats(pick, name)]
    rival, error = others[0], scored.error(pick, others[0])
    gap, p = scored.gap(pick, rival), scored.p(pick, rival)
    level = LEVEL * scored.p_alone(pick, rival) / p if p else LEVEL  # before its correction
    return Verdict(
        pick,
        ranked.index(pick) + 1,
        better,
        [name for name in others if name not in better and name not in worse],
        worse,
        rival,
        gap,
        p,
        min(luck.runs for luck in error.lucks),
        _needs(error, abs(gap.points), level),
    )


def _needs(error: Error, gap: float, level: float) -> Needs:
    def smallest(one: Error) -> float | None:
        if 2.0 ** (1 - one.units) >= level:  # the least p that an exact test can give
            return None
        return one.margin(level) + float(stdtrit(one.freedom, POWER)) * one.size

    def least(counts: range, at: Callable[[int], Error]) -> int | None:
        place = bisect_left(counts, True, key=lambda n: (smallest(at(n)) or gap + 1) <= gap)
        return counts[place] if place < len(counts) else None

    runs = max(luck.runs for luck in error.lucks)
    most_runs = MOST_RUNS if runs > 1 else 0  # One run says nothing of the luck of seeds.
    return Needs(
        smallest(error),
        least(range(error.units, MOST_UNITS), lambda units: error.with_more(units, runs)),
        least(range(runs, most_runs), lambda own: error.with_more(error.units, own)),
    )
