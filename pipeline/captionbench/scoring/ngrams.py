"""The n-grams of many captions at once, for BLEU and CIDEr. G is the number of n-grams."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

LONGEST_NGRAM = 4
IMAGES_AT_ONCE = 256
# An n-gram is known by a 64-bit hash. Any two of COCO's millions are unlikely to share one.
MIXER = np.uint64(0x9E3779B97F4A7C15)


class Ngrams(NamedTuple):
    """Each caption's distinct n-grams, all (G,)."""

    caption: np.ndarray
    key: np.ndarray
    order: np.ndarray
    times: np.ndarray


def in_parts(images: int, size: int = IMAGES_AT_ONCE) -> Iterator[range]:
    return (range(images)[i : i + size] for i in range(0, images, size))


def ngrams_of(captions: Sequence[Sequence[int]]) -> Ngrams:
    lengths = np.array([len(words) for words in captions])
    words = np.fromiter(chain(*captions), np.uint64)
    caption = np.repeat(np.arange(len(captions)), lengths)
    words_left = lengths.cumsum()[caption] - np.arange(len(words))
    keys = np.zeros((LONGEST_NGRAM, len(words)), np.uint64)
    for order in range(LONGEST_NGRAM):  # Before the first, keys[-1] is still zero.
        mixed = (keys[order - 1] + np.roll(words, -order)) * MIXER
        keys[order] = mixed ^ (mixed >> np.uint64(32))
    orders, starts = (np.arange(LONGEST_NGRAM)[:, None] < words_left).nonzero()
    caption, key = caption[starts], keys[orders, starts]
    first, which = distinct(caption, key)
    return Ngrams(caption[first], key[first], orders[first], np.bincount(which))


def distinct(owners: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct pair of owner and key is first found, and which pair is in each place."""
    pairs = keys + owners.astype(np.uint64) * MIXER
    return np.unique(pairs, return_index=True, return_inverse=True)[1:]
