"""The captioner that learns nothing: it copies from the most similar training photo."""

from collections.abc import Mapping, Sequence

import numpy as np

from captionbench.datasets.vocabulary import Vocabulary
from captionbench.features.cache import FeatureCache

AT_ONCE = 1024


def copy_from_nearest(
    cache: FeatureCache,
    train: Mapping[str, Sequence[str]],
    images: Sequence[str],
    vocabulary: Vocabulary,
) -> dict[str, str]:
    """By the cosine of the pooled features, less their mean over the training photos."""
    names = list(train)
    known, asked = (cache.read("pooled", ids).astype(np.float32) for ids in (names, images))
    mean = known.mean(axis=0)
    known -= mean
    known /= np.linalg.norm(known, axis=1, keepdims=True).clip(min=1e-12)
    parts = np.split(asked - mean, range(AT_ONCE, len(asked), AT_ONCE))
    nearest = np.concatenate([(part @ known.T).argmax(axis=1) for part in parts])
    pairs = zip(images, nearest, strict=True)
    return {image: _most_typical(train[names[place]], vocabulary) for image, place in pairs}


def _most_typical(captions: Sequence[str], vocabulary: Vocabulary) -> str:
    """The one that shares the most words with the photo's others."""
    words = {text: set(vocabulary.split(text)) for text in captions}

    def overlap(text: str) -> float:
        own = words[text]
        return sum(len(own & words[other]) / max(1, len(own | words[other])) for other in captions)

    return max(captions, key=overlap)
