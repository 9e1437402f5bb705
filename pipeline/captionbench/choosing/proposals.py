"""A search's trials as ordinary settings, which any run could be given."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from captionbench.choosing.candidates import Field
from captionbench.decoders.registry import decoder_facts
from captionbench.experiment.params import merged
from captionbench.experiment.parse_variants import SELF_CRITICAL_SUFFIX
from captionbench.reporting.search import Trial
from captionbench.training.recipe import CYCLE_PER_EPOCH, DataSizes, Setup, choose_setup
from captionbench.training.settings import SelfCriticalSettings

Values = dict[str, Any]
# With so few epochs, `lora` needs a higher rate; docs/results.md has the comparison.
FEW_REWARDED_EPOCHS, RATE_FOR_FEW = 3, 0.0008


@dataclass(frozen=True)
class Photos:
    """The first three are the data's. Every trial has the same `val` and `test` photos."""

    train: int
    all_val: int
    all_test: int
    val: int
    test: int
    captions_each: float


@dataclass(frozen=True)
class Proposals:
    """`asked` are the call's own settings."""

    asked: Mapping[str, Any]
    field: Field
    photos: Photos

    def table_of(self, trials: Sequence[Trial], test: int) -> Values:
        """Each of their encoders with each of their decoders, on the first's training photos."""
        own, encoders = self.photos, list(dict.fromkeys(trial.encoder for trial in trials))
        limit = [trials[0].photos, own.val, test]
        is_whole = limit == [own.train, own.all_val, own.all_test]
        decoders: Values = {}
        for label, variant in map(self._decoder_of, trials):
            decoders.setdefault(label, variant)
        variants = {label: variant for label, variant in decoders.items() if variant}
        changes = {
            "encoder": encoders[0],
            "compare": encoders[1:],
            "decoders": list(decoders),
            "seeds": self.asked["seeds"][:1],
            "data": {"limit": self.asked["data"]["limit"] if is_whole else limit, "folds": "none"},
            "score": {"further_seeds": False},
        }
        values = merged(self.asked, changes)
        return {**values, "variants": {**(self.asked["variants"] or {}), **variants}}

    def on_validation(self, trial: Trial) -> Values:
        """With only the quickest metrics."""
        score = {"split": "val", "metrics": ["cider", "cider_long"]}
        return merged(self.table_of([trial], self.photos.test), {"score": score})

    def setup(self, decoder: str, photos: int) -> Setup:
        """As it would be with no limit of time."""
        row, captions = self.field.rows.decoders[decoder], round(photos * self.photos.captions_each)
        sizes = DataSizes(photos, captions, 0, defaultdict(int))
        return choose_setup(
            decoder_facts(row.name, row.own), row.model, row.train, row.own, sizes, "fp32"
        )

    def epochs_of(self, trial: Trial) -> int:
        return trial.epochs or self.setup(trial.decoder, trial.photos).recipe.epochs

    def cut_to(self, trial: Trial, epochs: int) -> Trial:
        usual = self.setup(trial.decoder, trial.photos).recipe.epochs
        return trial._replace(epochs=epochs if epochs < usual else None)

    def _decoder_of(self, trial: Trial) -> tuple[str, Values]:
        """Its label, and its variant if it needs one."""
        label, changes = trial.decoder, Values()
        if trial.epochs:
            label, changes["train"] = f"{label}_short", {"epochs": trial.epochs}
            if self.setup(trial.decoder, trial.photos).recipe.schedule == CYCLE_PER_EPOCH:
                changes["train"]["schedule"] = CYCLE_PER_EPOCH
        if trial.rewarded:
            label, phase = label + SELF_CRITICAL_SUFFIX, Values(epochs=trial.rewarded)
            if self.field.is_lora(trial.decoder) and trial.rewarded < FEW_REWARDED_EPOCHS:
                phase["learning_rate"] = RATE_FOR_FEW
            if changes or trial.rewarded != SelfCriticalSettings.epochs:
                changes["self_critical"] = phase
        base = (self.asked["variants"] or {}).get(trial.decoder, {"decoder": trial.decoder})
        return label, changes and merged(base, changes)
