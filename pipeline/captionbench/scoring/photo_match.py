"""Metrics that see the photo, in the manner of CLIPScore and RefCLIPScore (Hessel et al., 2021).

They have no floor at 0, under which SigLIP puts most wrong captions, and would tie them all.
"""

from collections.abc import Iterable
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar

import numpy as np

from captionbench.core.checkpoints import Checkpoint
from captionbench.scoring.embeddings import Embeddings
from captionbench.scoring.metrics import Captions, Metric
from captionbench.scoring.registry import judge_of

PHOTO_WEIGHT, REFERENCE_WEIGHT = 2.5, 0.5  # docs/scoring.md says where they are from.


class PhotoMatch(Metric):
    needs_photos = True
    noun: ClassVar[str] = "Photo match"

    def __init__(self, judge: Embeddings) -> None:
        self._judge = judge

    @classmethod
    @cache
    def by(cls, checkpoint: str) -> type["PhotoMatch"]:
        """With the checkpoint in its title."""
        return type(cls.__name__, (cls,), {"title": f"{cls.noun} ({Path(checkpoint).name})"})

    def statistics(self, captions: Captions) -> np.ndarray:
        cosines = self._candidates(captions) * self._judge.of_photos(captions.photos)
        return PHOTO_WEIGHT * cosines.sum(axis=1)

    def _candidates(self, captions: Captions) -> np.ndarray:
        """An empty caption scores 0, as on every metric."""
        is_written = np.array([bool(text.strip()) for text in captions.candidates])
        return self._judge.of_texts(captions.candidates) * is_written[:, None]


class PhotoRefMatch(PhotoMatch):
    noun = "Photo+ref match"

    def statistics(self, captions: Captions) -> np.ndarray:
        vectors = iter(self._judge.of_texts([*chain(*captions.references)]))
        means = [np.mean([*islice(vectors, len(texts))], axis=0) for texts in captions.references]
        cosines = (self._candidates(captions) * means).sum(axis=1)
        return super().statistics(captions) + REFERENCE_WEIGHT * cosines


def judges_for(keys: Iterable[str], base: Path, device: str) -> dict[str, Embeddings]:
    """By key, for those that name a checkpoint. No network is loaded yet."""

    @cache
    def judge(name: str) -> Embeddings:
        return Embeddings(Checkpoint.find(name, base, "A metric that sees the photo"), device)

    return {key: judge(judge_of(key)) for key in keys if judge_of(key)}
