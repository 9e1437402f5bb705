"""A `cb.Decoder`'s teacher forcing in one fixed shape, which a GPU replays as a CUDA graph.

A step launches hundreds of small kernels, and a graph launches them as one. Every batch is padded
to the most images, captions and words that any has.

Shapes: N images, B rows, L steps, T words in all rows together. They are the fixed ones.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from captionbench.core.hardware import autocast, moved
from captionbench.core.memory import explaining_memory
from captionbench.core.settings import Precision
from captionbench.datasets.vocabulary import PAD, START
from captionbench.decoders.base import Decoder, Taught
from captionbench.decoders.contract import SummedLoss, Tokens
from captionbench.decoders.packing import PackedCaptions, Prefixes, pack_captions
from captionbench.training.batching import Examples
from captionbench.training.objective import some_regions
from captionbench.training.recipe import Recipe

Padded = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def captured(padded: nn.Module, example: tuple[Tensor, Tensor]) -> Padded:
    """On another device than CUDA it stays as it is, which serves to check the padding."""
    if not example[0].is_cuda:
        return padded
    with torch.cuda.device(example[0].device):
        graphed = torch.cuda.make_graphed_callables(padded, example, allow_unused_input=True)
    return cast(Padded, graphed)


class GraphedTeaching:
    """Gives what `decoder(features, captions)` does, in the mode that the decoder is in now.

    Make it before training starts: nothing else may use the GPU while a graph is captured.
    """

    def __init__(
        self, decoder: Decoder, examples: Examples, recipe: Recipe, precision: Precision
    ) -> None:
        self._images = len(examples.image_batches(recipe.batch_images)[0])
        self._per_image = max(map(len, examples.tokens))
        steps = max(len(caption) for own in examples.tokens for caption in own)
        blank = [[[PAD] * steps] * self._per_image] * self._images
        self._layout = pack_captions(blank, examples.device)
        features = examples.features[np.arange(self._images)].to(examples.device)
        example = some_regions(features, recipe.region_dropout), self._layout.targets.clone()
        with explaining_memory("train.batch_images", self._images):
            self._padded = captured(_InOneShape(decoder, self._layout, precision), example)

    def loss(self, features: Tensor, captions: Tokens, smoothing: float) -> SummedLoss:
        packed = pack_captions(captions, features.device)
        return self(features, packed).loss(packed.targets, smoothing)

    def __call__(self, features: Tensor, captions: PackedCaptions) -> Taught:
        rows, counts = captions.rows, captions.rows_per_step
        steps = moved(torch.from_numpy(np.arange(len(counts)).repeat(counts)), features.device)
        slots = rows.images * self._per_image + rows.slots % rows.per_image
        places = steps * len(self._layout.rows) + slots[captions.row_of_word]
        targets = self._layout.targets.index_put((places,), captions.targets)
        more_images = (0, 0) * (features.ndim - 1) + (0, self._images - len(features))
        logits, penalty = self._padded(F.pad(features, more_images), targets)
        return Taught(logits.index_select(0, places), penalty)


class _InOneShape(nn.Module):
    """No word shares its work with another here, since their number would differ by batch."""

    def __init__(self, decoder: Decoder, layout: PackedCaptions, precision: Precision) -> None:
        super().__init__()
        self.decoder, self._layout, self._precision = decoder, layout, precision

    def forward(self, features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """(N, ...) and (L × B,) to the logits (T, V) and the penalty."""
        layout, rows = self._layout, len(self._layout.rows)
        inputs = F.pad(targets[:-rows], (rows, 0), value=START)
        places = torch.arange(len(inputs), device=inputs.device)
        captions = replace(
            layout,
            targets=targets,
            distinct_inputs=inputs,
            input_places=places,
            prefixes=Prefixes(inputs, layout.previous, places),
        )
        # A graph would replay a kept cast, and so never see the weights change.
        with autocast(features.device, self._precision, cache=False):
            logits, penalty = self.decoder(features, captions)
        return logits, penalty + logits.new_zeros((), dtype=torch.float32)
