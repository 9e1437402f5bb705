"""Metrics that see the photo, in the manner of CLIPScore and RefCLIPScore (Hessel et al., 2021).

They have no floor at 0, under which SigLIP puts most wrong captions, and would tie them all.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar

import numpy as np

from captionbench.core.transformers_model import TransformersModel
from captionbench.scoring.embeddings import Embeddings
from captionbench.scoring.metrics import Captions, Metric
from captionbench.scoring.registry import checkpoints_of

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
        names = "+".join(Path(name).name for name in checkpoint.split("+"))
        return type(cls.__name__, (cls,), {"title": f"{cls.noun} ({names})"})

    def statistics(self, captions: Captions) -> np.ndarray:
        texts, photos = (
            self._judge.of_texts(captions.candidates),
            self._judge.of_photos(captions.photos),
        )
        return PHOTO_WEIGHT * (texts * photos).sum(axis=1) * _is_written(captions)


class PhotoRefMatch(PhotoMatch):
    """A sentence encoder reads the references: it is better at that than the judge, and faster."""

    noun = "Photo+ref match"

    def __init__(self, judge: Embeddings, reader: Embeddings) -> None:
        super().__init__(judge)
        self._reader = reader

    def statistics(self, captions: Captions) -> np.ndarray:
        references = iter(self._reader.of_sentences([*chain(*captions.references)]))
        pairs = zip(
            self._reader.of_sentences(captions.candidates), captions.references, strict=True
        )
        best = [
            max(own @ other for other in islice(references, len(texts))) for own, texts in pairs
        ]
        return super().statistics(captions) + REFERENCE_WEIGHT * _is_written(captions) * best


def judges_for(
    keys: Iterable[str], known: Mapping[str, TransformersModel], device: str
) -> dict[str, list[Embeddings]]:
    """By key, for those that name checkpoints. No network is loaded yet."""

    @cache
    def judge(name: str) -> Embeddings:
        found = known.get(name) or TransformersModel.find(
            name, Path(), "A metric that sees the photo"
        )
        return Embeddings(found, device)

    return {key: list(map(judge, checkpoints_of(key))) for key in keys if checkpoints_of(key)}


def _is_written(captions: Captions) -> np.ndarray:
    """An empty caption scores 0, as on every metric."""
    return np.array([bool(text.strip()) for text in captions.candidates])
