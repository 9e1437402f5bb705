"""What every side of the speed benchmark works on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.records import Dataset
from captionbench.datasets.vocabulary import Vocabulary, build_vocabulary
from captionbench.decoders.base import DecoderConfig
from captionbench.features.cache import FeatureCache, write_cache
from captionbench.training.loop import TrainingData

REGIONS, FEATURE_WIDTH = 49, 2048  # ResNet-50's
TRAINING_IMAGES_PER_VALIDATION_IMAGE = 6  # as in Flickr8k

Captions = dict[str, list[str]]


@dataclass(frozen=True)
class Workload:
    """The vocabulary is that of the whole data set, and the rest is a round's share of it."""

    root: Path
    scratch: Path
    device: torch.device
    encoder: str
    hidden_size: int
    vocabulary: Vocabulary
    photos: list[ImageFile]
    train: Captions
    val: Captions
    test: Captions

    @property
    def config(self) -> DecoderConfig:
        return DecoderConfig(len(self.vocabulary), FEATURE_WIDTH, self.hidden_size)

    def training_data(self) -> TrainingData:
        cache = FeatureCache(self.scratch / "features.h5")
        return TrainingData(cache, self.vocabulary, self.train, self.val)


def make_workload(
    dataset: Dataset,
    root: Path,
    scratch: Path,
    device: torch.device,
    encoder: str,
    hidden_size: int,
    images: int,
) -> Workload:
    """The decoders get random features, since a product takes as long whatever its numbers are."""
    captions = dataset.captions
    vocabulary = build_vocabulary(text for texts in captions["train"].values() for text in texts)
    train = dict(list(captions["train"].items())[:images])
    val_images = max(2, len(train) // TRAINING_IMAGES_PER_VALIDATION_IMAGE)
    val = dict(list(captions["val"].items())[:val_images])
    random = np.random.default_rng(0)
    regions = (random.random((1, REGIONS, FEATURE_WIDTH), np.float32) for _ in [*train, *val])
    batches = ((values, values.mean(axis=1)) for values in regions)
    write_cache(scratch / "features.h5", [*train, *val], {"encoder": "random"}, batches)
    photos = dataset.images[: max(8, images // 4)]
    return Workload(
        root,
        scratch,
        device,
        encoder,
        hidden_size,
        vocabulary,
        photos,
        train,
        val,
        captions["test"],
    )
