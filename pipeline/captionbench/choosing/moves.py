"""Which trial comes next: the one that promises the most gain on validation for a second."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from captionbench.choosing.candidates import Pair
from captionbench.choosing.costs import Costs
from captionbench.reporting.search import Outcome, Standings, Trial, leader_of
from captionbench.training.settings import SelfCriticalSettings


class Family(NamedTuple):
    """How decoders of one kind are tried. Gains are shares of the score, as seen on Flickr8k."""

    first_photos: int
    first_updates: int
    gain_by_doubling: float
    gain_by_reward: float
    most_rewarded_epochs: int


SCRATCH = Family(150, 250, 0.13, 0.08, 15)
LORA = Family(64, 16, 0.04, 0.05, SelfCriticalSettings.epochs)
GAIN_BY_LORA, GAIN_BY_SIZE, GAIN_BY_DECODER, LEAST_GAIN = 0.3, 0.06, 0.03, 0.001
LEAST_GROWTH, LEAST_PHOTOS = 1.3, 4
PHOTOS_SEEN_BY_LORA = 400  # in all its epochs, below which more photos are no use
# A step that is longer and larger than this is taken in two, as its first part may disappoint.
LONG_SECONDS, LONG_GROWTH = 600, 10
SHARE_PLANNED, SHARE_FOR_THE_TEST, LEAST_TEST_PHOTOS = 0.93, 0.27, 50


class Move(NamedTuple):
    trial: Trial
    hope: float  # for its score


@dataclass(frozen=True)
class Moves(Standings):
    """`left` of the search's `seconds` are still to spend."""

    costs: Costs
    outcomes: Sequence[Outcome]
    seconds: float
    left: float

    def best(self) -> Trial | None:
        field, scored = self.costs.proposals.field, self.scored
        frozen = [pair for pair in field.first_pairs if not field.is_lora(pair[1])]
        # The spare ones stand in for the hub's, once those have failed or if there are none.
        if len({one.trial.encoder for one in scored} - {name for name, _ in field.spare_pairs}) < 2:
            frozen += field.spare_pairs
        for trial in self._first_trials(frozen if scored else frozen + field.first_pairs):
            if not scored or self._fits(trial):
                return trial
        if not scored:
            return None
        top, tried = self.leader.score, {one.trial for one in self.outcomes}
        moves = [move for move in self._moves() if move.hope > top and move.trial not in tried]
        moves.sort(key=lambda move: (move.hope - top) / (1 + self.costs.to_try(move.trial)))
        return self._in_steps(moves[-1].trial) if moves else None

    def test_photos(self, trial: Trial, seconds: float) -> int:
        """As many of the usual ones as it can be tested on in that time, and at least a few."""
        most = self.costs.proposals.photos.test
        fitting = _most(most, lambda photos: self.costs.to_finish(trial, photos) <= seconds)
        return max(fitting, min(most, LEAST_TEST_PHOTOS))

    def to_finish(self, trial: Trial, share: float = SHARE_FOR_THE_TEST) -> float:
        """Whether it wins, or the leader so far does."""
        both = [trial, *([self.leader.trial] if self.scored else [])]
        return max(self.costs.to_finish(t, self.test_photos(t, share * self.seconds)) for t in both)

    @cached_property
    def leader(self) -> Outcome:
        """Each size that is weighed asks for it."""
        return super().leader

    def _family(self, trial: Trial) -> Family:
        return LORA if self.costs.proposals.field.is_lora(trial.decoder) else SCRATCH

    def _fits(self, trial: Trial) -> bool:
        return self.costs.to_try(trial) + self.to_finish(trial) <= SHARE_PLANNED * self.left

    def _first_trials(self, pairs: Sequence[Pair]) -> Iterator[Trial]:
        """Short ones, on at most half the photos, so that the next gives a curve."""
        proposals, begun = self.costs.proposals, {one.trial.pair for one in self.outcomes}
        total = proposals.photos.train
        for trial in (Trial(*pair, total) for pair in pairs if pair not in begun):
            family = self._family(trial)
            photos = min(family.first_photos, total // 2 if total >= 2 * LEAST_PHOTOS else total)
            batches = math.ceil(photos / proposals.setup(trial.decoder, photos).recipe.batch_images)
            epochs = math.ceil(family.first_updates / batches)
            yield proposals.cut_to(trial._replace(photos=photos), epochs)

    def _moves(self) -> Iterator[Move]:
        field, top = self.costs.proposals.field, max(self.leader.score, 1)
        for trial in filter(self._fits, self._first_trials(field.first_pairs)):
            yield Move(trial, top * (1 + GAIN_BY_LORA))
        for pair in dict.fromkeys(one.trial.pair for one in self.scored):
            own = [one for one in self.scored if one.trial.pair == pair]
            plain = [one for one in own if not one.trial.rewarded]
            if grown := self._grown(plain[-1]):
                yield Move(grown, self._hope(grown, plain) * (1 + self._later_gain(grown)))
            else:
                yield from self._refinements(leader_of(plain), own)

    def _grown(self, last: Outcome) -> Trial | None:
        """With as many photos as there is time for, and then as many epochs."""
        proposals, old = self.costs.proposals, last.trial

        def shortest(photos: int) -> Trial:
            trial = Trial(*old.pair, photos)
            if self._family(old) is SCRATCH:
                return trial
            return proposals.cut_to(trial, math.ceil(PHOTOS_SEEN_BY_LORA / photos))

        total = proposals.photos.train
        photos = _most(total, lambda photos: photos <= old.photos or self._fits(shortest(photos)))
        if photos < min(total, LEAST_GROWTH * old.photos):
            photos = old.photos
        if not (grown := self._longest(Trial(*old.pair, photos))):
            return None
        was_cut = last.epochs_run == old.epochs
        is_longer = was_cut and proposals.epochs_of(grown) >= LEAST_GROWTH * last.epochs_run
        return grown if photos > old.photos or is_longer else None

    def _longest(self, trial: Trial) -> Trial | None:
        cut_to, usual = self.costs.proposals.cut_to, self.costs.proposals.epochs_of(trial)
        epochs = _most(usual, lambda epochs: self._fits(cut_to(trial, epochs)))
        return cut_to(trial, epochs) if epochs else None

    def _hope(self, grown: Trial, earlier: Sequence[Outcome]) -> float:
        last, top, family = earlier[-1], self.leader.score, self._family(grown)
        slope = family.gain_by_doubling * top
        if fewer := [one for one in earlier if one.trial.photos < last.trial.photos]:
            seen = (last.score - fewer[-1].score) / math.log2(
                last.trial.photos / fewer[-1].trial.photos
            )
            slope = min(slope, max(0.9 * seen, slope / 3))
        doublings = math.log2(grown.photos / last.trial.photos)
        if last.epochs_run == last.trial.epochs:
            doublings += min(1, max(0, self.costs.proposals.epochs_of(grown) / last.epochs_run - 1))
        if len(earlier) > 1:
            return last.score + slope * doublings
        # A short trial orders encoders worse than their rank does, so either may speak for one.
        # Neither its family nor that encoder is given up before it has had a full trial.
        kin = [one for one in self.scored if self._family(one.trial) is family]
        best = max((one for one in kin if one.trial.photos == last.trial.photos), key=_score)
        if last is not best and last is not max(kin, key=lambda one: one.rank_score or -math.inf):
            return last.score + slope * doublings
        least = max(top, 1) * (1 + LEAST_GAIN) / (1 + self._later_gain(grown))
        return max(best.score + slope * doublings, least)

    def _later_gain(self, trial: Trial) -> float:
        """Of a self-critical phase, if there would be time for one."""
        rewarded = trial._replace(rewarded=SelfCriticalSettings.epochs)
        may_follow = self.costs.proposals.field.may_be_rewarded(trial.decoder)
        return self._family(trial).gain_by_reward if may_follow and self._fits(rewarded) else 0

    def _refinements(self, base: Outcome, own: Sequence[Outcome]) -> Iterator[Move]:
        """For a model that has all the photos and epochs that it can get."""
        field, trial, family = self.costs.proposals.field, base.trial, self._family(base.trial)
        rewarded = [one for one in own if one.trial.rewarded and one.trial[:4] == trial[:4]]
        if field.may_be_rewarded(trial.decoder):
            epochs = _most(
                family.most_rewarded_epochs, lambda n: self._fits(trial._replace(rewarded=n))
            )
            if not rewarded and epochs:
                yield Move(
                    trial._replace(rewarded=epochs), base.score * (1 + family.gain_by_reward)
                )
            elif rewarded and epochs >= 2 * rewarded[-1].trial.rewarded:
                yield Move(trial._replace(rewarded=epochs), 2 * rewarded[-1].score - base.score)
        best, begun = max(one.score for one in own), {one.trial.pair for one in self.outcomes}
        others = {(trial.encoder, d): GAIN_BY_DECODER for d in field.other_decoders(trial.decoder)}
        if larger := field.larger(trial.encoder):
            others[larger, trial.decoder] = GAIN_BY_SIZE
        for pair in (pair for pair in others if pair not in begun):
            other = self._longest(Trial(*pair, trial.photos))
            if other and self.costs.proposals.epochs_of(other) >= base.epochs_run:
                yield Move(other, best * (1 + others[pair]))

    def _in_steps(self, trial: Trial) -> Trial:
        most = max((o.trial.photos for o in self.scored if o.trial.pair == trial.pair), default=0)
        is_long = self.costs.to_try(trial) > LONG_SECONDS and trial.photos > 2 * LONG_GROWTH * most
        step = most and is_long and self._longest(Trial(*trial.pair, LONG_GROWTH * most))
        return step if step and all(one.trial != step for one in self.outcomes) else trial


def _score(outcome: Outcome) -> float:
    return outcome.score


def _most(limit: int, fits: Callable[[int], bool]) -> int:
    """The highest number from 1 to `limit` that fits, or else 0."""
    if fits(limit):
        return limit
    return bisect_right(range(1, limit), False, key=lambda number: not fits(number))
