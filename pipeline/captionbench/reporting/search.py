"""What a search within a deadline tried, as it is stored and told."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from math import sqrt
from statistics import fmean, stdev
from typing import Any, NamedTuple, Self

from captionbench.core.storage import StoredFormat

SEARCH = StoredFormat("search", 1)


class Trial(NamedTuple):
    """One model, on so many training `photos`.

    Without `epochs` it has the usual number. `rewarded` is that of its self-critical phase.
    """

    encoder: str
    decoder: str
    photos: int
    epochs: int | None = None
    rewarded: int = 0

    @property
    def pair(self) -> tuple[str, str]:
        return self.encoder, self.decoder

    @property
    def model(self) -> str:
        return f"{self.encoder} with {self.decoder}"

    def __str__(self) -> str:
        limit = f" for up to {self.epochs} epoch(s)" if self.epochs else ""
        phase = f", then {self.rewarded} self-critical epoch(s)" if self.rewarded else ""
        return f"{self.model} on {self.photos:,} photos{limit}{phase}"


@dataclass(frozen=True)
class Outcome:
    """`by_photo` has its validation CIDErs. It is empty if there is a `problem` instead.

    An encoder's first trial has the `rank_score` that `captionbench rank` would give it there.
    """

    trial: Trial
    seconds: float
    by_photo: Mapping[str, float] = field(default_factory=dict)
    epochs_run: int = 0
    rank_score: float | None = None
    problem: str = ""
    was_handed_over: bool = False  # by an earlier call

    @property
    def score(self) -> float:
        return fmean(self.by_photo.values())

    def gain_over(self, other: "Outcome") -> tuple[float, float]:
        """With half the width of its 95% interval, on the photos that both were judged by."""
        shared = self.by_photo.keys() & other.by_photo.keys()
        gains = [self.by_photo[image] - other.by_photo[image] for image in shared]
        if len(gains) < 2:
            return self.score - other.score, float("inf")
        return fmean(gains), 1.96 * stdev(gains) / sqrt(len(gains))

    def stored(self) -> dict[str, Any]:
        return asdict(self) | {"trial": self.trial._asdict()}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "trial": Trial(**stored["trial"])})


def leader_of(scored: Sequence[Outcome]) -> Outcome:
    """The best on validation. It must beat the same model on more photos by more than luck."""

    def gives_way(one: Outcome, other: Outcome) -> bool:
        is_larger = other.trial.pair == one.trial.pair and other.trial.photos > one.trial.photos
        return is_larger and not one.was_handed_over and operator.le(*one.gain_over(other))

    standing = (one for one in scored if not any(gives_way(one, other) for other in scored))
    return max(standing, key=lambda one: (one.score, one.trial.photos))


class Standings:
    """For whatever holds a search's `outcomes`."""

    outcomes: Sequence[Outcome]

    @property
    def scored(self) -> list[Outcome]:
        return [one for one in self.outcomes if one.by_photo]

    @property
    def leader(self) -> Outcome:
        return leader_of(self.scored)


@dataclass(frozen=True)
class Search(Standings):
    """`untried` is what more time would go to, and `missing` says what could not be used.

    `asked` has the call's own settings, and `names` its options that limit the search.
    """

    minutes: float
    outcomes: Sequence[Outcome]
    untried: str
    missing: Sequence[str]
    asked: Mapping[str, Any]
    names: Sequence[str]

    def stored(self) -> dict[str, Any]:
        """Without the photos' names."""
        trials = [
            one.trial._asdict()
            | {"val_cider": round(one.score, 3) if one.by_photo else None}
            | {"seconds": round(one.seconds, 1), "fate": self.fate(one)}
            for one in self.outcomes
        ]
        told = {"untried": self.untried, "missing": list(self.missing)}
        return {"minutes": self.minutes, "trials": trials, **told}

    def summary(self) -> str:
        """Empty if it had only one model."""
        pairs = len({one.trial.pair for one in self.scored})
        if pairs == 1:
            return ""
        return f"It led {pairs} models on the validation photos, and only it was then tested."

    def ending(self) -> str:
        if self.untried:
            return f"With more time it would go on to {self.untried}."
        return "It ended when nothing that was left to try promised a higher score."

    def fate(self, outcome: Outcome) -> str:
        if outcome.problem:
            return outcome.problem
        if outcome is self.leader:
            return "The leader."
        later = self.scored[self.scored.index(outcome) + 1 :]
        again = [one for one in later if one.trial.pair == outcome.trial.pair]
        if any(one.trial.photos > outcome.trial.photos for one in again):
            return "It went on with more photos."
        if any(one.score > outcome.score for one in again):
            return "It did better with more training."
        gain, margin = self.leader.gain_over(outcome)
        doubt = ", which could be luck" if gain <= margin else ""
        return f"Dropped: {self.leader.score - outcome.score:.1f} points behind the best{doubt}."

    def curves(self) -> dict[str, list[Outcome]]:
        """By model, its best first phase at each number of photos, from the fewest up."""
        best: dict[str, dict[int, Outcome]] = {}
        for one in sorted(self.scored, key=lambda one: (one.trial.photos, one.score)):
            if not one.trial.rewarded:
                best.setdefault(one.trial.model, {})[one.trial.photos] = one
        return {name: list(own.values()) for name, own in best.items()}

    def on_more_captions(self) -> str:
        """By the best model that was trained on two numbers of photos."""
        if not (curves := [own for own in self.curves().values() if len(own) > 1]):
            return "No model was trained on two numbers of photos, so it cannot tell."
        *_, fewer, more = max(curves, key=lambda own: own[-1].score)
        gain, margin = more.gain_over(fewer)
        step = (
            f"going from {fewer.trial.photos:,} to {more.trial.photos:,} training photos changed "
            f"the score of {more.trial.model} by {gain:+.1f} points"
        )
        if gain > margin:
            return f"Probably yes: {step}, which is more than luck."
        return f"It is not clear: {step}, and the validation photos show no sure gain in that."
