"""Batches whose features come from the photos, through an encoder that is being trained."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from captionbench.datasets.vocabulary import Vocabulary
from captionbench.encoders.loading import Encoder
from captionbench.features.cache import FeatureKind
from captionbench.hardware import autocast
from captionbench.settings import Precision
from captionbench.training.batching import Batches


class PhotoReader:
    """`files` maps image ids to photos, which `pool` decodes."""

    def __init__(
        self,
        encoder: Encoder,
        files: Mapping[str, Path],
        kind: FeatureKind,
        precision: Precision,
        pool: Executor,
    ) -> None:
        self.device = next(encoder.backbone.parameters()).device
        self._encoder, self._files, self._kind = encoder, files, kind
        self._precision, self._pool = precision, pool

    def features(self, image_ids: Sequence[str]) -> Tensor:
        preprocessing = self._encoder.preprocessing
        pixels = self._pool.map(preprocessing.load, [self._files[image] for image in image_ids])
        images = preprocessing.normalise(torch.stack(list(pixels)).to(self.device))
        with autocast(self.device, self._precision):
            regions, pooled = self._encoder.backbone(images)
        if self._kind == "pooled":
            return pooled
        return regions if self._kind == "regions" else regions.mean(dim=1)

    @torch.no_grad()
    def all_features(self, image_ids: Sequence[str], batch_images: int) -> Tensor:
        starts = range(0, len(image_ids), batch_images)
        batches = (image_ids[start : start + batch_images] for start in starts)
        return torch.cat([self.features(batch).half().cpu() for batch in batches])


class PhotoBatches(Batches):
    def __init__(
        self, reader: PhotoReader, captions: Mapping[str, Sequence[str]], vocabulary: Vocabulary
    ) -> None:
        super().__init__(captions, vocabulary, reader.device)
        self._reader, self._image_ids = reader, list(captions)

    def features_of(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        for images in batches:
            yield self._reader.features([self._image_ids[image] for image in images])
