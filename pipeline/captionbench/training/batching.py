"""Batches of whole images: each image's features once, with all its captions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from captionbench.datasets.vocabulary import Vocabulary
from captionbench.decoders.packing import PackedCaptions, pack_captions

BATCHES_PER_POOL = 8


class Batches(ABC):
    def __init__(
        self, captions: Mapping[str, Sequence[str]], vocabulary: Vocabulary, device: torch.device
    ) -> None:
        self.device = device
        self.words = [[vocabulary.encode(text) for text in texts] for texts in captions.values()]
        self._longest = np.array([max(map(len, rows)) for rows in self.words])

    @abstractmethod
    def features_of(self, images: np.ndarray) -> Tensor:
        """On the device. `images` are places in `captions`."""

    def word_counts(self, vocabulary_size: int) -> Tensor:
        words = np.concatenate([caption for captions in self.words for caption in captions])
        return torch.from_numpy(np.bincount(words, minlength=vocabulary_size))

    def batch_count(self, batch_images: int) -> int:
        return math.ceil(len(self.words) / batch_images)

    def batches(
        self, batch_images: int, random: np.random.Generator | None = None
    ) -> Iterator[tuple[Tensor, PackedCaptions]]:
        """Every image once, shuffled if `random` is given.

        A batch takes as many steps as its longest caption has words, so images are grouped by
        that length, within random pools.
        """
        order = random.permutation(len(self.words)) if random else np.arange(len(self.words))
        pool = np.arange(len(order)) // (batch_images * BATCHES_PER_POOL)
        order = order[np.lexsort((self._longest[order], pool))]
        batches = np.array_split(order, self.batch_count(batch_images))
        for index in random.permutation(len(batches)) if random else range(len(batches)):
            images = batches[index]
            captions = pack_captions([self.words[image] for image in images], self.device)
            yield self.features_of(images), captions


class Examples(Batches):
    """Batches of features that are held in memory."""

    def __init__(
        self,
        features: Tensor,
        captions: Mapping[str, Sequence[str]],
        vocabulary: Vocabulary,
        device: torch.device,
    ) -> None:
        super().__init__(captions, vocabulary, device)
        self.features = features.to(device) if _fits(features, device) else features

    def features_of(self, images: np.ndarray) -> Tensor:
        return self.features[torch.from_numpy(images)].to(self.device, non_blocking=True)


def _fits(features: Tensor, device: torch.device) -> bool:
    return device.type == "cuda" and features.nbytes < torch.cuda.mem_get_info(device)[0] / 2
