"""How long a trial would take here. Each step that a search runs corrects these estimates."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal, NamedTuple

from captionbench.choosing.candidates import LISTED, UNLISTED
from captionbench.choosing.proposals import Proposals
from captionbench.core.deadline import until
from captionbench.experiment.steps.yardstick import SECONDS_TO_START_METRICS
from captionbench.reporting.search import Trial
from captionbench.training.recipe import rewarded_photos

Work = Literal["extract", "train", "reward", "caption"]
# First guesses, from a Zen 5. A decoder from scratch has a hidden size of 128 in them.
TO_TRAIN, TO_REPORT = 0.004, 10.0
TO_START = {"extract": 8, "train": 2, "reward": 2, "caption": 1}
TO_START_LORA = {"extract": 30, "train": 20, "reward": 20, "caption": 3}
# Against an epoch of training.
OF_SCRATCH = {"train": 1, "reward": 3.5, "caption": 1.5}
OF_LORA = {"train": 1, "reward": 2.6, "caption": 0.55}
TO_SCORE_A_PHOTO = 0.05  # with the reference lines
LEAST_SECONDS_TO_MEASURE = 0.5


class Rate(NamedTuple):
    start: float
    each: float

    def seconds(self, amount: float) -> float:
        return self.start + self.each * amount if amount > 0 else 0.0


@dataclass
class Costs:
    """`rates` are the measured ones. `extracted` counts each encoder's photos in the store.

    `trained` has the trials that are stored, with the epochs that they ran for.
    """

    proposals: Proposals
    rates: dict[str, Rate]
    extracted: Counter[str] = field(default_factory=Counter)
    trained: dict[Trial, int] = field(default_factory=dict)
    to_read_a_photo: float = 0.0
    to_report: float = TO_REPORT

    def to_try(self, trial: Trial) -> float:
        """Up to its score on validation."""
        if trial in self.trained:
            return 0.0
        photos = self.proposals.photos
        needed = trial.photos + photos.val
        seconds = self.to_read_a_photo * (needed + photos.test) + self.to_caption(trial, photos.val)
        seconds += self._rate("extract", trial).seconds(needed - self.extracted[trial.encoder])
        is_begun = trial._replace(rewarded=0) in self.trained
        return seconds + (self._to_reward(trial) if is_begun else self.to_train(trial))

    def to_train(self, trial: Trial) -> float:
        epochs = self.trained.get(trial._replace(rewarded=0)) or self.proposals.epochs_of(trial)
        amount = trial.photos * epochs * self._width(trial)
        return self._rate("train", trial).seconds(amount) + self._to_reward(trial)

    def to_caption(self, trial: Trial, photos: int) -> float:
        return self._rate("caption", trial).seconds(photos * self._width(trial))

    def to_test(self, trial: Trial, photos: int) -> float:
        """`lora` is also tested as it was before tuning."""
        known = self.extracted[trial.encoder] - trial.photos - self.proposals.photos.val
        seconds = self._rate("extract", trial).seconds(photos - max(0, known))
        writers = 2 if self.proposals.field.is_lora(trial.decoder) else 1
        return seconds + writers * self.to_caption(trial, photos) + photos * TO_SCORE_A_PHOTO

    def to_finish(self, trial: Trial, test: int) -> float:
        return self.to_test(trial, test) + SECONDS_TO_START_METRICS + self.to_report

    @contextmanager
    def measuring(self, work: Work, trial: Trial, end: float) -> Iterator[None]:
        """The block does that work, and is stopped at `end`. Even then its speed is learnt."""
        started = monotonic()
        with until(end) as watch:
            try:
                yield
            finally:
                amount = float(watch.items)
                if work == "extract":
                    self.extracted[trial.encoder] += watch.items if watch.is_whole else 0
                else:
                    setup = self.proposals.setup(trial.decoder, trial.photos)
                    amount *= self._width(trial)
                    amount *= (
                        1 if work == "caption" else min(trial.photos, setup.recipe.batch_images)
                    )
                if amount and watch.busy > LEAST_SECONDS_TO_MEASURE:
                    start = monotonic() - started - watch.busy
                    self.rates[_name(work, trial)] = Rate(start, watch.busy / amount)

    def _to_reward(self, trial: Trial) -> float:
        reads = "tokens" if self.proposals.field.is_lora(trial.decoder) else "regions"
        amount = rewarded_photos(reads, trial.photos) * trial.rewarded * self._width(trial)
        return self._rate("reward", trial).seconds(amount)

    def _width(self, trial: Trial) -> float:
        if self.proposals.field.is_lora(trial.decoder):
            return 1.0
        return self.proposals.setup(trial.decoder, trial.photos).config.hidden_size / 128

    def _rate(self, work: Work, trial: Trial) -> Rate:
        if measured := self.rates.get(_name(work, trial)):
            return measured
        listed = LISTED.get(trial.encoder, UNLISTED)
        is_lora = self.proposals.field.is_lora(trial.decoder)
        start = TO_START_LORA[work] * max(1, self._slowness) if is_lora else TO_START[work]
        if work == "extract":
            return Rate(start, listed.extraction * self._slowness)
        if not (training := self.rates.get(_name("train", trial))):
            each = (
                (listed.tuning or UNLISTED.tuning) * self._slowness if is_lora else self._to_train
            )
            training = Rate(start, each)
        return Rate(start, training.each * (OF_LORA if is_lora else OF_SCRATCH)[work])

    @property
    def _slowness(self) -> float:
        """Of this machine, by its largest encoder so far: a small one waits for the photos."""
        known = (
            (own.extraction, rate.each)
            for name, own in LISTED.items()
            if (rate := self.rates.get(f"extract {name}"))
        )
        listed, measured = max(known, default=(1, 1))
        return measured / listed

    @property
    def _to_train(self) -> float:
        """A decoder from scratch, by the last one that was trained."""
        field = self.proposals.field
        ends = tuple(f" {name}" for name in field.rows.decoders if not field.is_lora(name))
        known = [
            r.each for k, r in self.rates.items() if k.startswith("train") and k.endswith(ends)
        ]
        return known[-1] if known else TO_TRAIN


def _name(work: Work, trial: Trial) -> str:
    return " ".join([work, *(trial.pair[:1] if work == "extract" else trial.pair)])
