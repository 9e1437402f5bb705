"""The one step that would help a run's answer most, as changes of its settings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from captionbench.datasets.settings import AUTO_FOLDS, LEAST_UNITS_TO_FOLD
from captionbench.decoders.registry import LORA, PRETRAINED
from captionbench.reporting.analysis import Analysis
from captionbench.reporting.search import Search
from captionbench.scoring.further_seeds import RUNS_TO_SETTLE
from captionbench.scoring.significance import LEAST_UNITS_TO_TRUST

# With more photos, folds add little and take hours, and decoders from scratch have caught up.
FEW_PHOTOS = 2500
TOLERABLE_LEAK = 0.1  # of the scored photos
MOST_SEEDS, PROMISING_P = 16, 0.3
MORE_PHOTOS = "Add more photos with captions, and then run it again."
MINUTES = "minutes"  # the one change that is no setting: it asks for the search again


@dataclass(frozen=True)
class NextStep:
    """`changes` are by dotted key."""

    advice: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    needs_hf: bool = False

    @property
    def advice_to_pass_on(self) -> str:
        return self.advice + (" It needs captionbench[hf]." if self.needs_hf else "")


def next_step(
    analysis: Analysis,
    data: Mapping[str, Any],
    settings: Mapping[str, Any],
    search: Search | None = None,
) -> NextStep:
    """`data` is the data set's summary, and `settings` are as in params.yaml."""
    tuning, settling = _tuning(analysis, data, settings), _settling(analysis, data, settings)
    steps, last = [*_mending_leaks(analysis, data)], NextStep(MORE_PHOTOS)
    if search:  # It has weighed the limits and the tuning itself.
        last = NextStep(MORE_PHOTOS, {MINUTES: search.minutes})
        if search.untried:
            advice = f"Allow more minutes. {search.ending()}"
            steps.append(NextStep(advice, {MINUTES: 2 * search.minutes}))
        steps += () if analysis.is_useless else settling
    else:
        steps += _lifting_limits(analysis, settings)
        # There is no point in settling which of several useless models is the best.
        steps += tuning if analysis.is_useless else [*settling, *tuning]
    return next(iter(steps), last)


def _mending_leaks(analysis: Analysis, data: Mapping[str, Any]) -> Iterator[NextStep]:
    has_leaked = not analysis.tested or analysis.leaked > TOLERABLE_LEAK * analysis.images
    if has_leaked and len(data["drawn_splits"]) < 2:
        advice = "Divide the photos anew, so that copies and subjects stay together."
        yield NextStep(advice, {"data.splits": "hash"})


def _lifting_limits(analysis: Analysis, settings: Mapping[str, Any]) -> Iterator[NextStep]:
    if analysis.split != "test":
        yield NextStep(
            "Once you have done tuning, try the models on the test photos.", {"score.split": "test"}
        )
    if settings["data"]["limit"] != "all":
        yield NextStep("Use all of your photos.", {"data.limit": "all"})
    if settings["extract"]["weights"] == "random" and analysis.choice.is_ours:
        advice = "Use pretrained encoders, as these began with random weights."
        yield NextStep(advice, {"extract.weights": "pretrained"})


def _settling(
    analysis: Analysis, data: Mapping[str, Any], settings: Mapping[str, Any]
) -> Iterator[NextStep]:
    verdict = analysis.verdict
    if verdict and analysis.lacks_seeds:
        yield NextStep(
            "Train each model several times, to rule out luck.",
            {"seeds": list(range(RUNS_TO_SETTLE))},
        )
    is_open = verdict and any(row.is_single for row in verdict.better + verdict.level)
    can_fold = not analysis.folds and all(row.is_ours for row in analysis.rows)
    can_fold = can_fold and data["subjects"] >= LEAST_UNITS_TO_FOLD and _are_few(data)
    # The photos that a gap needs are a rough figure, and on few test photos no guide at all.
    needed = verdict and verdict.needs.units
    is_in_reach = analysis.units < LEAST_UNITS_TO_TRUST or (
        needed and needed <= 2 * data["subjects"]
    )
    if can_fold and ((is_open and is_in_reach) or not analysis.is_fit):
        advice = "Test on every photo in turn, which can show much smaller differences."
        yield NextStep(advice, {"data.folds": AUTO_FOLDS})
    if not (is_open and verdict):
        return
    # One seed in folds does not tell how many it would take.
    is_promising = analysis.folds and verdict.gap.points > 0 and verdict.p < PROMISING_P
    seeds = verdict.needs.seeds or (RUNS_TO_SETTLE if is_promising else 0)
    if verdict.seeds < seeds <= MOST_SEEDS:
        advice = f"Train each model {seeds} times, which may well settle which is the best."
        yield NextStep(advice, {"seeds": list(range(seeds))})


def _tuning(
    analysis: Analysis, data: Mapping[str, Any], settings: Mapping[str, Any]
) -> Iterator[NextStep]:
    extract = settings["extract"]
    can_load = extract["weights"] == "pretrained" and extract["size"] == "auto"
    if can_load and not analysis.untuned and (analysis.is_useless or _are_few(data)):
        is_listed = PRETRAINED in (settings["encoder"], *settings["compare"])
        changes = {
            "compare": [*settings["compare"], *([] if is_listed else [PRETRAINED])],
            "decoders": [*settings["decoders"], LORA],
        }
        advice = "Tune a pretrained captioner, which often does far better on few photos."
        yield NextStep(advice, changes, needs_hf=True)


def _are_few(data: Mapping[str, Any]) -> bool:
    return sum(data["images"].values()) <= FEW_PHOTOS
