"""Train a decoder from scratch on cached features."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from captionbench.core.hardware import pick_device, pick_precision
from captionbench.core.memory import explaining_memory
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.views import ids_with_views
from captionbench.datasets.vocabulary import Vocabulary
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.registry import DECODERS, decoder_class
from captionbench.decoders.settings import ModelSettings
from captionbench.features.cache import FeatureCache, FeatureKind
from captionbench.features.streaming import StreamedFeatures, held_where_they_fit
from captionbench.training.batching import Examples
from captionbench.training.curves import Epoch
from captionbench.training.epochs import Run
from captionbench.training.graphs import GraphedTeaching
from captionbench.training.objective import TeacherForcing
from captionbench.training.recipe import choose_config, choose_recipe
from captionbench.training.settings import TrainSettings

VECTORS_FOR_FEATURE_NORM = 20_000


@dataclass(frozen=True)
class TrainingData:
    """`train` and `val` map image ids to raw captions."""

    cache: FeatureCache
    vocabulary: Vocabulary
    train: Mapping[str, Sequence[str]]
    val: Mapping[str, Sequence[str]]

    def examples(self, kind: FeatureKind, runtime: RuntimeSettings) -> list[Examples]:
        """For training, with any views of the photos that the cache has, and for validation."""
        device, splits = pick_device(runtime.device), (self.train, self.val)
        ids = ids_with_views(self.train, set(self.cache.image_ids)), list(self.val)
        on_disk = [StreamedFeatures(self.cache, kind, own) for own in ids]
        held = held_where_they_fit(on_disk, device, runtime.memory_gb * 1e9)
        return [
            Examples(features, captions, self.vocabulary, device)
            for features, captions in zip(held, splits, strict=True)
        ]


@explaining_memory("model.hidden_size")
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
    """The model as it was after its best epoch on validation, and every epoch's figures.

    A call that was stopped goes on from its last epoch, if it had the same `progress` folder.
    `own` has values for a plug-in's `Settings`.
    """
    settings, runtime = settings or TrainSettings(), runtime or RuntimeSettings()
    device = pick_device(runtime.device)
    precision = pick_precision(device, settings.precision)
    kind = decoder_class(name)
    train, val = data.examples(kind.reads, runtime)
    captions = sum(map(len, data.train.values()))
    recipe = choose_recipe(settings, len(data.train), captions)
    config = choose_config(
        model_settings or ModelSettings(),
        captions,
        len(data.vocabulary),
        train.features.shape[-1],
        kind.widest_auto_size,
        own,
    )

    torch.manual_seed(seed)
    decoder = kind(config).to(device)
    stride = math.ceil(train.features.shape[:-1].numel() / VECTORS_FOR_FEATURE_NORM)
    decoder.feature_norm.fit(train.features[::stride].to(device))
    decoder.start_from_frequencies(train.word_counts(len(data.vocabulary)))
    model = CaptionModel(name, decoder, data.vocabulary, data.cache.record, {})

    label = label or f"{data.cache.record.get('encoder')} {name}"
    checkpoint = progress and progress / "train.safetensors"
    # A plug-in's penalty might count the padding, and its steps might wait for the host.
    graphed = runtime.cuda_graphs and device.type == "cuda" and not DECODERS[name].plugin
    teach = GraphedTeaching(decoder, train, recipe, precision) if graphed else None
    objective = TeacherForcing(teach=teach)
    run = Run(f"train {label}", model, data.val, seed, precision, checkpoint, objective)
    best, curve = run.epochs(recipe, train, lambda: val)
    record = {
        **asdict(recipe),
        "seed": seed,
        "precision": precision,
        "best": asdict(best),
        "val_loss_still_falling": min(curve, key=lambda epoch: epoch.val_loss) is curve[-1],
    }
    return replace(model, training_record=record), curve
