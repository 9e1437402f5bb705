"""Train a decoder on cached features, with cross-entropy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import median_high
from typing import TYPE_CHECKING, Any

from captionbench.core.runtime import RuntimeSettings
from captionbench.core.storage import content_digest
from captionbench.datasets.views import ids_with_views
from captionbench.decoders.registry import (
    DECODERS,
    LORA,
    DecoderFacts,
    decoder_class,
    unused_settings,
)
from captionbench.decoders.settings import MODEL_FILE, ModelSettings
from captionbench.experiment.steps.base import Counts, Inputs, PlanStep, remembered
from captionbench.experiment.steps.features import Features, FeatureStep
from captionbench.experiment.steps.prepare import Data, Fold
from captionbench.experiment.store.old_keys import model_description
from captionbench.experiment.workbench import plugin_code
from captionbench.features.records import decisive
from captionbench.training.curves import write_curve
from captionbench.training.recipe import (
    DataSizes,
    Setup,
    choose_setup,
    rewarded_photos,
    validation_photos,
)
from captionbench.training.settings import TrainSettings

if TYPE_CHECKING:
    from captionbench.decoders.confidence import Gauge
    from captionbench.experiment.trials import DecoderTrial
    from captionbench.training.loop import TrainingData

CURVE_FILE = "curve.csv"
FORWARD_SHARE = 1 / 3  # of an update, which also goes backward


@dataclass(frozen=True)
class DecoderChoice:
    """`own` has the values of the decoder's own settings."""

    name: str
    model: ModelSettings
    train: TrainSettings
    own: Mapping[str, Any]

    @property
    def is_lora(self) -> bool:
        return self.name == LORA


@dataclass(eq=False, repr=False)
class ModelStep(PlanStep):
    """Any step that writes a model. `title` is for its progress bar.

    A model of all the photos has none to validate on, so it is trained `like` the folds' models.
    """

    title: str
    like: Sequence["ModelStep"] = field(default=(), kw_only=True)

    def last_epoch(self) -> int | None:
        """The middle one of the epochs that the folds kept in this phase."""
        records = [model_description(step.output().folder)["training"] for step in self.like]
        kept = [record.get(self.kind, record)["best"]["epoch"] for record in records]
        return median_high(kept) if kept else None

    def borrowed_gauge(self) -> "Gauge | None":
        """That of the first fold's model, which has had photos to validate on."""
        from captionbench.decoders.model import gauge_in

        return gauge_in(self.like[0].output().folder / MODEL_FILE) if self.like else None

    def ending(self) -> Inputs:
        return {f"last epoch of {self.kind}": self.last_epoch()} if self.like else {}

    def curves(self) -> tuple[Path, dict[str, Path]]:
        """That of the model's first phase, and those of later ones by their names."""
        return self.output().folder / CURVE_FILE, {}


@dataclass(eq=False, repr=False)
class Train(ModelStep):
    kind = "train"

    fold: Fold
    source: FeatureStep
    decoder: DecoderChoice
    seed: int

    def read_settings(self) -> Inputs:
        given = self.decoder
        return {
            "decoder": asdict(self.facts) | self.identity,
            "model": _without_unused(asdict(given.model), given.name),
            "own": given.own,
            "train": asdict(given.train)
            | {"precision": self.bench.precision(given.train.precision)},
        }

    def inputs(self, settings: Inputs) -> Inputs:
        known = training_inputs(self.fold.data, self.source.features(), self.setup(), self.seed)
        return known | self.identity | self.ending()

    def make(self, folder: Path, progress: Path) -> None:
        self.work(self.bench.runtime)(folder, progress)

    def work(self, runtime: RuntimeSettings) -> Callable[[Path, Path], None]:
        """`make`, in a form that another process can be sent."""
        setup, data = self.setup(), self.training_data(self)
        return partial(_train_into, setup, data, self.seed, runtime, self.title)

    @remembered
    def setup(self) -> Setup:
        """Its settings, with every `auto` resolved."""
        counts = self.fold.data.counts("val")
        if self.like:  # Its epochs and its size must be those that were scored.
            counts = replace(self.fold.prepare.folds[0].data.counts("val"), words=counts.words)
        return self._setup_for(counts, self.source.features().widths)

    @cached_property
    def facts(self) -> DecoderFacts:
        return self.bench.decoder_facts(self.decoder.name, self.decoder.own)

    @cached_property
    def identity(self) -> Inputs:
        """What stands for the decoder's code in a key."""
        return {"decoder version": self.facts.version, **plugin_code(DECODERS[self.decoder.name])}

    def training_data(self, phase: ModelStep) -> "TrainingData":
        from captionbench.training.loop import TrainingData

        data, cache = self.fold.data, self.source.features().open()
        captions = data.captions("train"), data.choosing
        of_folds = phase.last_epoch(), phase.borrowed_gauge()
        return TrainingData(
            cache, data.vocabulary, *captions, self.source.weights_folder, *of_folds
        )

    def size(self, counts: Counts) -> float:
        from captionbench.experiment.trials import parameters_of

        setup = self._setup_for(counts, self.source.shapes.widths)
        return 4 * parameters_of(setup, self.source.stand_in_record)

    def seconds(self) -> float:
        return self.trial.setup.recipe.epochs * self.epoch_seconds(self.trial.to_teach())

    def epoch_seconds(self, update: float, is_rewarded: bool = False) -> float:
        """With its validation, if training on one photo takes `update` seconds."""
        train, val = (len(self.fold.data.captions(split)) for split in ("train", "val"))
        val = validation_photos(self.facts.reads, train, val)
        validation = FORWARD_SHARE * self.trial.to_teach() + self.trial.to_search()
        train = rewarded_photos(self.facts.reads, train) if is_rewarded else train
        return train * update + val * validation

    @cached_property
    def trial(self) -> "DecoderTrial":
        from captionbench.experiment.trials import DecoderTrial

        shapes, data = self.source.shapes, self.fold.prepare.folds[0].data
        setup = self._setup_for(data.counts("val"), shapes.widths)
        if not self.decoder.is_lora:
            return DecoderTrial(self.bench, setup, shapes.regions, data, self.identity, {})
        record = self.source.stand_in_record
        return DecoderTrial(self.bench, setup, shapes.tokens, data, self.source.settings, record)

    def _setup_for(self, counts: Counts, widths: Mapping[str, int]) -> Setup:
        sizes = DataSizes(counts.training_photos, counts.training_captions, counts.words, widths)
        given, precision = self.decoder, self.bench.precision(self.decoder.train.precision)
        return choose_setup(self.facts, given.model, given.train, given.own, sizes, precision)


def training_inputs(data: Data, features: Features, setup: Setup, seed: int) -> Inputs:
    """Nothing of the test split is among them."""
    captions = [list(own.values()) for own in (data.captions("train"), data.choosing)]
    return {
        "cell": content_digest([decisive(features.record), setup.decoder, seed]),
        "features": features.digest(ids_with_views(data.learnt_from, features.rows)),
        "captions": content_digest(captions),
        "vocabulary": content_digest(asdict(data.vocabulary)),
        "model": _without_unused(setup.config.stored(), setup.decoder),
        "train": {**asdict(setup.recipe), "precision": setup.precision},
        # Only long captions change the measure that picks its epoch.
        **({"measure": "cider_long"} if data.summary.get("has_long_captions") else {}),
    }


def _without_unused(values: Mapping[str, Any], decoder: str) -> Inputs:
    unused = unused_settings(decoder)
    return {key: value for key, value in values.items() if key not in unused}


def _train_into(
    setup: Setup,
    data: "TrainingData",
    seed: int,
    runtime: RuntimeSettings,
    title: str,
    folder: Path,
    progress: Path,
) -> None:
    from captionbench.training.loop import train_to_setup

    if DECODERS[setup.decoder].plugin:
        _check_plugin(setup, data)
    model, curve = train_to_setup(setup, data, seed, runtime, title, progress)
    model.save(folder / MODEL_FILE)
    write_curve(folder / CURVE_FILE, curve)


def _check_plugin(setup: Setup, data: "TrainingData") -> None:
    import torch

    from captionbench.decoders.checks import check_contract

    decoder = decoder_class(setup.decoder)(setup.config)
    sample = data.cache.read(decoder.reads, [*data.train, *data.val][:2])
    check_contract(setup.decoder, decoder, torch.from_numpy(sample))
