"""Train a decoder from scratch on cached features."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from captionbench.core.hardware import pick_device, pick_precision
from captionbench.core.memory import explaining_memory
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.views import ids_with_views
from captionbench.datasets.vocabulary import Vocabulary
from captionbench.decoders.base import Decoder
from captionbench.decoders.confidence import Gauge
from captionbench.decoders.contract import AbstractDecoder
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.registry import DECODERS, decoder_class, decoder_facts
from captionbench.decoders.settings import ModelSettings
from captionbench.decoders.style import Style, shortest_rare_repeat, style_of
from captionbench.features.cache import FeatureCache, FeatureKind
from captionbench.features.records import located
from captionbench.features.streaming import StreamedFeatures, held_where_they_fit
from captionbench.training.batching import Examples, Length
from captionbench.training.calibration import Read, calibrated
from captionbench.training.curves import Epoch
from captionbench.training.epochs import Run
from captionbench.training.graphs import GraphedTeaching
from captionbench.training.objective import TeacherForcing
from captionbench.training.recipe import (
    CYCLE_PER_EPOCH,
    DataSizes,
    Setup,
    choose_setup,
    evenly_spaced,
    validation_photos,
)
from captionbench.training.settings import TrainSettings

VECTORS_TO_START_FROM = 20_000


@dataclass(frozen=True)
class TrainingData:
    """`train` and `val` map image ids to raw captions. `weights` are the encoder's, if on disk.

    Where `train` has the validation photos too, `last_epoch` says when to stop, and the model
    takes the `gauge` of one that did not learn from them.
    """

    cache: FeatureCache
    vocabulary: Vocabulary
    train: Mapping[str, Sequence[str]]
    val: Mapping[str, Sequence[str]]
    weights: Path | None = None
    last_epoch: int | None = None
    gauge: Gauge | None = None

    @property
    def sizes(self) -> DataSizes:
        captions, cache = sum(map(len, self.train.values())), self.cache
        return DataSizes(len(self.train), captions, len(self.vocabulary), cache.widths)

    def judging(self, reads: str) -> "TrainingData":
        """With only the validation photos that judge such a decoder's epochs, evenly spaced."""
        count = validation_photos(reads, len(self.train), len(self.val))
        return replace(self, val={i: self.val[i] for i in evenly_spaced(list(self.val), count)})

    def with_gauge(self, model: CaptionModel, read: Read | None = None) -> CaptionModel:
        """`read` gives features in the place of the cache."""
        if self.gauge:
            return replace(model, gauge=self.gauge)
        return calibrated(model, self.train, self.val, read or self._read)

    def _read(self, kind: FeatureKind, ids: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(self.cache.read(kind, ids))

    def examples(self, decoder: AbstractDecoder, runtime: RuntimeSettings) -> list[Examples]:
        """For training, with any views of the photos that the cache has, and for validation."""
        device, splits = pick_device(runtime.device), (self.train, self.val)
        ids = ids_with_views(self.train, set(self.cache.image_ids)), list(self.val)
        on_disk = [StreamedFeatures(self.cache, decoder.reads, own) for own in ids]
        # A language model takes far longer over a photo than a disk does, and needs the memory.
        memory_bytes = 0 if decoder.reads == "tokens" else runtime.memory_gb * 1e9
        held = held_where_they_fit(on_disk, device, memory_bytes)
        # Captions of image tokens lie end to end, and others side by side.
        length: Length = sum if decoder.reads == "tokens" else max
        return [
            Examples(features, captions, decoder.tokenizer, device, length)
            for features, captions in zip(held, splits, strict=True)
        ]


def train_decoder(
    name: str,
    data: TrainingData,
    model_settings: ModelSettings | None = None,
    settings: TrainSettings | None = None,
    seed: int = 0,
    runtime: RuntimeSettings | None = None,
    label: str = "",
    progress: Path | None = None,
    own: Mapping[str, Any] | None = None,
) -> tuple[CaptionModel, list[Epoch]]:
    """`train_to_setup`, from settings that may have `auto`."""
    settings, runtime, own = settings or TrainSettings(), runtime or RuntimeSettings(), own or {}
    precision = pick_precision(pick_device(runtime.device), settings.precision)
    facts, sizes = decoder_facts(name, own), model_settings or ModelSettings()
    setup = choose_setup(facts, sizes, settings, own, data.sizes, precision)
    return train_to_setup(setup, data, seed, runtime, label, progress)


def started_model(
    setup: Setup, data: TrainingData, runtime: RuntimeSettings
) -> tuple[CaptionModel, Examples, Examples]:
    """As it is before its first update, with its examples for training and for validation."""
    device, source = pick_device(runtime.device), located(data.cache.record, data.weights)
    decoder = decoder_class(setup.decoder).untrained(setup.config, data.vocabulary, source)
    decoder.set_precision(setup.precision)
    train, val = data.examples(decoder.to(device), runtime)
    stride = math.ceil(train.features.shape[:-1].numel() / VECTORS_TO_START_FROM)
    decoder.start_from_data(train.features[::stride].to(device), train.tokens)
    style = Style(block_repeats=shortest_rare_repeat([*chain(*train.tokens)]))
    if isinstance(decoder.tokenizer, Vocabulary):  # Any other tokenizer keeps the text as it is.
        style = style_of([*chain(*data.train.values())], data.vocabulary, style.block_repeats)
    model = CaptionModel(setup.decoder, decoder, data.vocabulary, data.cache.record, {}, style)
    return model, train, val


@explaining_memory("model.hidden_size")
def train_to_setup(
    setup: Setup,
    data: TrainingData,
    seed: int,
    runtime: RuntimeSettings,
    label: str = "",
    progress: Path | None = None,
) -> tuple[CaptionModel, list[Epoch]]:
    """The model as it was after its best epoch on validation, and every epoch's figures.

    A call that was stopped goes on from its last epoch, if it had the same `progress` folder.
    """
    name, recipe, precision = setup.decoder, setup.recipe, setup.precision
    device, judging = pick_device(runtime.device), data.judging(decoder_class(name).reads)
    torch.manual_seed(seed)
    model, train, val = started_model(setup, judging, runtime)
    decoder = model.decoder

    objective = TeacherForcing()
    # A plug-in's penalty might count the padding, and its steps might wait for the host.
    wants_graph = runtime.cuda_graphs and device.type == "cuda" and not DECODERS[name].plugin
    if wants_graph and isinstance(decoder, Decoder):
        objective = TeacherForcing(stand_in=GraphedTeaching(decoder, train, recipe, precision).loss)
    label = label or f"{data.cache.record.get('encoder')} {name}"
    checkpoint = progress and progress / "train.safetensors"
    run = Run(
        f"train {label}",
        model,
        judging.val,
        seed,
        precision,
        checkpoint,
        objective,
        data.last_epoch,
    )
    best, curve = run.epochs(recipe, train, lambda: val)
    has_settled = recipe.schedule == CYCLE_PER_EPOCH and len(curve) < recipe.epochs
    is_falling = min(curve, key=lambda epoch: epoch.val_loss) is curve[-1] and not has_settled
    record = {
        **asdict(recipe),
        "seed": seed,
        "precision": precision,
        "best": asdict(best),
        "val_loss_still_falling": is_falling,
    }
    return data.with_gauge(replace(model, training_record=record)), curve
