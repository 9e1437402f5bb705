"""Batches of whole images: each image's features once, with all its captions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from captionbench.core.hardware import moved
from captionbench.core.prefetch import prefetched
from captionbench.decoders.contract import CaptionTokenizer, Tokens
from captionbench.features.streaming import Features

BATCHES_PER_POOL = 8
BATCHES_READ_AHEAD = 2
Length = Callable[[Iterable[int]], int]  # of an image, from those of its captions


class Batches(ABC):
    def __init__(
        self,
        captions: Mapping[str, Sequence[str]],
        tokenizer: CaptionTokenizer,
        device: torch.device,
        length: Length = max,
    ) -> None:
        self.device = device
        self.tokens = [[tokenizer.encode(text) for text in texts] for texts in captions.values()]
        self._lengths = np.array([length(map(len, rows)) for rows in self.tokens])
        self.images_per_epoch = len(self.tokens)

    @abstractmethod
    def features_of(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        """Each batch's, on the device. A batch is places in `captions`."""

    def tokens_of(self, images: np.ndarray) -> Tokens:
        return [self.tokens[image] for image in images]

    def batch_count(self, batch_images: int) -> int:
        return math.ceil(self.images_per_epoch / batch_images)

    def batches(
        self, batch_images: int, random: np.random.Generator | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Each batch's places in `captions`, and its features."""
        batches = self.image_batches(batch_images, random)
        return zip(batches, self.features_of(batches), strict=True)

    def image_batches(
        self, batch_images: int, random: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        """An epoch's images, each once. They are drawn and shuffled if `random` is given.

        A batch takes as long as its longest image, so they are grouped by length, within random
        pools.
        """
        order = random.permutation(len(self.tokens)) if random else np.arange(len(self.tokens))
        order = order[: self.images_per_epoch]
        pool = np.arange(len(order)) // (batch_images * BATCHES_PER_POOL)
        order = order[np.lexsort((self._lengths[order], pool))]
        batches = np.array_split(order, self.batch_count(batch_images))
        if random:
            batches = [batches[index] for index in random.permutation(len(batches))]
        return batches


class Examples(Batches):
    """Batches of cached features, which are the same wherever those are held.

    `features` may have the images several times over, once for each view. One is drawn at random.
    """

    def __init__(
        self,
        features: Features,
        captions: Mapping[str, Sequence[str]],
        tokenizer: CaptionTokenizer,
        device: torch.device,
        length: Length = max,
    ) -> None:
        super().__init__(captions, tokenizer, device, length)
        self.features = features

    def features_of(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        if (views := len(self.features) // len(self.tokens)) > 1:
            # All at once, since threads read ahead. A checkpoint restores torch's generator.
            drawn = torch.randint(views, (len(self.tokens),)).numpy()
            batches = [images + len(self.tokens) * drawn[images] for images in batches]
        if isinstance(self.features, Tensor) and self.features.device.type == self.device.type:
            for images in batches:
                yield self.features[images]
        else:
            for features in prefetched(self._read, batches, BATCHES_READ_AHEAD):
                yield moved(features, self.device)

    def _read(self, images: np.ndarray) -> Tensor:
        features = self.features[images]
        return features.pin_memory() if self.device.type == "cuda" else features


def token_count(captions: Tokens) -> int:
    return sum(len(caption) for own in captions for caption in own)
