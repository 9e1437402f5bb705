"""Figures as words, alike in a run's report and in `compare`."""

from collections.abc import Mapping, Sequence
from typing import Any

from captionbench.scoring.significance import LEVEL, Gap
from captionbench.scoring.verdict import Verdict

MOST_NAMED = 4


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def interval(low: float, high: float) -> str:
    return f"95% interval {low:z.1f} to {high:z.1f}"


def lead(gap: Gap, other: str, p: float) -> str:
    """With no interval: that of one gap may leave out zero where the corrected p does not."""
    if abs(gap.points) < 0.05:
        return f"the same as {other}"
    side = "ahead of" if gap.points > 0 else "behind"
    chance = "is more than chance" if p < LEVEL else "can be chance"
    return f"{abs(gap.points):.1f} points {side} {other}, which {chance} ({p_value(p)})"


def what_it_takes(verdict: Verdict[Any], units: int, grouped: bool, has_luck: bool) -> str:
    needs, noun = verdict.needs, "groups" if grouped else "photos"
    if verdict.gap.low == verdict.gap.high == 0:
        return "The two leaders score the same on every photo, as the same captions would."
    if needs.smallest_gap is None:
        text = f"{units:,} {noun} are too few to show any gap in this table."
    else:
        text = (
            f"The smallest gap that this data can reliably show is {needs.smallest_gap:.1f} points."
        )
    if verdict.p < LEVEL or abs(verdict.gap.points) < 0.05:
        return text
    ways = [f"about {_roughly(needs.units):,} test {noun}"] if needs.units else []
    ways += [f"{needs.seeds} seeds"] if needs.seeds else []
    if ways:
        return f"{text} To show the gap seen would take {' or '.join(ways)}."
    more = f"both more {noun} and more seeds" if has_luck else f"over a million {noun}"
    return f"{text} To show the gap seen would take {more}."


def ordinal(place: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if 10 < place % 100 < 14 else place % 10, "th")
    return f"{place}{ending}"


def and_list(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def findings_sentence(found: Mapping[str, int]) -> str:
    return ", ".join(f"{word} ({count:,})" for word, count in found.items()) or "none"


def _roughly(count: int) -> int:
    """Up, to two figures."""
    step = 10 ** max(0, len(str(count)) - 2)
    return -(-count // step) * step
