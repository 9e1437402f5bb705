"""Captions of unequal length, laid out so that no work is spent on padding.

Shapes: N images, B rows (captions or hypotheses), T words in all rows together, P prefixes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from captionbench.core.hardware import moved
from captionbench.datasets.vocabulary import START


@dataclass(frozen=True)
class Rows:
    """Which image each row describes. A row has one of its image's `per_image` slots."""

    slots: Tensor  # (B,), image × per_image + place
    per_image: int

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def images(self) -> Tensor:
        return self.slots // self.per_image

    def first(self, count: int) -> "Rows":
        return Rows(self.slots[:count], self.per_image)


@dataclass(frozen=True)
class Prefixes:
    """The distinct beginnings of the rows' inputs. Many captions start with the same words."""

    last_words: Tensor  # (P,)
    previous: Tensor  # (P,), the prefix that is a word shorter; P if there is none
    places: Tensor  # (T,), the prefix that ends with each input


@dataclass(frozen=True)
class PackedCaptions:
    """Rows run from longest to shortest, and words step by step, as in a `PackedSequence`."""

    rows: Rows
    rows_per_step: list[int]
    targets: Tensor  # (T,)
    row_of_word: Tensor  # (T,)
    previous: Tensor  # (T,), where the same row's previous word is; T for its first
    distinct_inputs: Tensor  # far fewer than T, so what depends on the word alone is done on these
    input_places: Tensor  # (T,), into distinct_inputs
    prefixes: Prefixes

    @property
    def inputs(self) -> Tensor:
        return self.distinct_inputs[self.input_places]


def pack_captions(
    captions_per_image: Sequence[Sequence[Sequence[int]]], device: torch.device | None = None
) -> PackedCaptions:
    """Pack each image's target words. The inputs are the start mark and all but the last target."""
    per_image = max(map(len, captions_per_image))
    rows = [
        (image * per_image + place, caption)
        for image, captions in enumerate(captions_per_image)
        for place, caption in enumerate(captions)
    ]
    rows.sort(key=lambda row: -len(row[1]))
    lengths = np.array([len(caption) for _, caption in rows])
    words = np.full((lengths[0] + 1, len(rows)), START)
    for row, (_, caption) in enumerate(rows):
        words[1 : len(caption) + 1, row] = caption
    real = np.arange(lengths[0])[:, None] < lengths
    step, row_of_word = real.nonzero()
    rows_per_step = real.sum(axis=1)
    previous = np.where(step == 0, len(step), np.arange(len(step)) - rows_per_step[step - 1])
    distinct, places = np.unique(words[:-1][real], return_inverse=True)

    def tensor(numbers: np.ndarray | list[int]) -> Tensor:
        return moved(torch.as_tensor(numbers, dtype=torch.long), device)

    return PackedCaptions(
        rows=Rows(tensor([slot for slot, _ in rows]), per_image),
        rows_per_step=rows_per_step.tolist(),
        targets=tensor(words[1:][real]),
        row_of_word=tensor(row_of_word),
        previous=tensor(previous),
        distinct_inputs=tensor(distinct),
        input_places=tensor(places),
        prefixes=Prefixes(*map(tensor, _prefixes(words[:-1], real, previous))),
    )


def _prefixes(inputs: np.ndarray, real: np.ndarray, previous: np.ndarray) -> list[np.ndarray]:
    """The fields of `Prefixes`, from (steps, B) inputs and which of them are no padding."""
    # Once the rows are in dictionary order, those with the same prefix are neighbours.
    order = np.lexsort(inputs[::-1])
    is_new = np.logical_or.accumulate(np.diff(inputs[:, order], prepend=-1) != 0)
    numbers = is_new.cumsum().reshape(inputs.shape)[:, order.argsort()][real]
    _, first, places = np.unique(numbers, return_index=True, return_inverse=True)
    return [inputs[real][first], np.append(places, len(first))[previous[first]], places]
