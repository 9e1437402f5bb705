"""What a search's last seconds can add to its leader: a rival, the whole test, seeds or folds."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from captionbench.choosing.costs import Costs
from captionbench.choosing.proposals import Values
from captionbench.datasets.settings import AUTO_FOLDS
from captionbench.experiment.params import merged
from captionbench.experiment.steps.score import SECONDS_A_PHOTO
from captionbench.experiment.steps.yardstick import SECONDS_TO_START_METRICS
from captionbench.reporting.search import Outcome, Trial, leader_of
from captionbench.scoring.further_seeds import RUNS_TO_SETTLE


class Ending(NamedTuple):
    """A run's settings, and its recommended row's score on validation.

    `fullness` is 0 with no test, under 1 with a short test, and one more for each richer table.
    """

    values: Values
    score: float
    leader: Trial
    fullness: float


def richer_tables(
    costs: Costs, scored: Sequence[Outcome], can_fold: bool
) -> Iterator[tuple[Values, float, str]]:
    """Each with its seconds and what it adds. Each has all that the one before it has.

    The leader must have been tested. `can_fold` says that the data would get folds in any run.
    """
    proposals, photos, asked = costs.proposals, costs.proposals.photos, costs.proposals.asked
    leader = leader_of(scored).trial
    others = [one.trial for one in sorted(scored, key=lambda one: -one.score)]
    trials, test, seconds = [leader], photos.test, SECONDS_TO_START_METRICS + costs.to_report
    cells = [leader]
    if rival := _rival(costs, leader, others):
        trials.append(rival)
        cells = _cells(costs, trials)
        seconds += sum(costs.to_try(cell) + costs.to_test(cell, test) for cell in cells[1:])
        yield proposals.table_of(trials, test), seconds, f"a test against {rival.model}"
    if photos.all_test > test:
        seconds += sum(costs.to_test(cell, photos.all_test) for cell in cells)
        test = photos.all_test
        yield proposals.table_of(trials, test), seconds, f"a test on all {test:,} test photos"

    values = proposals.table_of(trials, test)
    a_run = sum(costs.to_train(c) + costs.to_caption(c, photos.val + test) for c in cells)
    a_run += len(cells) * test * SECONDS_A_PHOTO
    given = asked["data"]["folds"]
    folds = given if isinstance(given, int) else AUTO_FOLDS * (given == "auto" and can_fold)
    if folds and values["data"]["limit"] == asked["data"]["limit"]:
        seconds += (folds + 1) * a_run + sum(costs.to_test(c, photos.train) for c in cells)
        yield merged(values, {"data": {"folds": folds}}), seconds, "a test on every photo in turn"
    elif len(asked["seeds"]) > 1:
        seconds += (len(asked["seeds"]) - 1) * a_run
        yield merged(values, {"seeds": asked["seeds"]}), seconds, "the other seeds"
    elif rival and asked["score"]["further_seeds"] and asked["score"]["split"] == "test":
        seconds += (RUNS_TO_SETTLE - 1) * a_run
        yield merged(values, {"score": {"further_seeds": True}}), seconds, "further seeds"


def _rival(costs: Costs, leader: Trial, others: Sequence[Trial]) -> Trial | None:
    """The best other model that has had the same photos, or else the best from scratch."""
    rivals = [trial for trial in others if trial.pair != leader.pair]
    is_lora = costs.proposals.field.is_lora
    quick = (Trial(*t.pair, leader.photos) for t in rivals if not is_lora(t.decoder))
    return next((t for t in rivals if t.photos == leader.photos), None) or next(quick, None)


def _cells(costs: Costs, trials: Sequence[Trial]) -> list[Trial]:
    """A table has each encoder with each decoder that can read it."""
    is_lora = costs.proposals.field.is_lora
    tuned = {trial.encoder for trial in trials if is_lora(trial.decoder)}
    cells = (
        own._replace(encoder=other.encoder)
        for own, other in product(trials, trials)
        if other.encoder in tuned or not is_lora(own.decoder)
    )
    return list(dict.fromkeys(cells))
