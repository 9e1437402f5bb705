"""A transformer decoder (Vaswani et al., 2017) over the cached regions, with norms first.

The regions get no layers of their own: the image encoder has mixed them already.

Shapes: N images, B rows, T words in all rows together, L steps, R regions, H hidden size, and
A heads of size E.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from captionbench.decoders.base import Decoder, DecoderConfig, Memory, State, Step, Taught
from captionbench.decoders.kernels.products import Linear
from captionbench.decoders.layers import Dropout
from captionbench.decoders.packing import PackedCaptions, Rows

MOST_HEADS = 4
INNER_RATIO = 4
LONGEST_WAVE = 1000  # words


class Transformer(Decoder):
    """Its state is each layer's keys and values of the words so far, (B, words, 2H)."""

    reads = "regions"
    widest_auto_size = 256  # at which it costs about as much as the others at 512

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        size = config.hidden_size
        self.heads = math.gcd(size, MOST_HEADS)
        self.project = Linear(config.feature_width, size)
        self.region_norm = nn.LayerNorm(size)
        self.layers = nn.ModuleList(_Layer(size, config.dropout) for _ in range(config.layers))
        self.region_pairs = nn.ModuleList(Linear(size, 2 * size, bias=False) for _ in self.layers)
        self.final_norm = nn.LayerNorm(size)

    def remember(self, features: Tensor) -> Memory:
        """Each layer's keys and values of the regions, (N, 2A, R, E)."""
        projected = self.project(self.feature_norm(features))
        # Given bf16, a CPU also sums the norm's gradient in bf16, which drops most regions' parts.
        regions = self.region_norm(projected.to(self.region_norm.weight.dtype))
        return tuple(self._by_head(pairs(regions)).contiguous() for pairs in self.region_pairs)

    def start(self, memory: Memory, rows: Rows) -> State:
        return tuple(part.new_zeros(len(rows), 0, 2 * self.config.hidden_size) for part in memory)

    def step(self, memory: Memory, rows: Rows, state: State, words: Tensor) -> Step:
        hidden = self._embedded(words, torch.full_like(words[:1], state[0].shape[1]))
        caches: list[Tensor] = []

        def to_words(cache: Tensor, queries: Tensor, pairs: Tensor) -> Tensor:
            caches.append(torch.cat([cache, pairs[:, None]], dim=1))
            return self._attend(queries[:, None], self._by_head(caches[-1]))[0][:, 0]

        for layer, regions, cache in zip(self.layers, memory, state, strict=True):
            to_regions = partial(self._to_regions, regions, rows.slots, rows.per_image)
            hidden, weights = layer(hidden, partial(to_words, cache), to_regions)
        attention = weights.mean(dim=1).flatten(0, 1).index_select(0, rows.slots)
        return Step(self.predict(self.final_norm(hidden)), tuple(caches), attention)

    def teach(self, memory: Memory, captions: PackedCaptions) -> Taught:
        """Only attention works on padded rows. The products, which cost most, see real words."""
        rows, length = captions.rows, len(captions.rows_per_step)
        counts = enumerate(captions.rows_per_step)
        steps = torch.cat([captions.targets.new_full((count,), step) for step, count in counts])
        in_row = captions.row_of_word * length + steps
        in_image = rows.slots[captions.row_of_word] * length + steps
        future = torch.ones(length, length, dtype=torch.bool, device=steps.device).triu(1)

        def to_words(queries: Tensor, pairs: Tensor) -> Tensor:
            queries, pairs = (_padded(part, in_row, len(rows), length) for part in (queries, pairs))
            found, _ = self._attend(queries, self._by_head(pairs), future)
            return found.flatten(0, 1).index_select(0, in_row)

        hidden = self._embedded(captions.inputs, steps)
        for layer, regions in zip(self.layers, memory, strict=True):
            to_regions = partial(self._to_regions, regions, in_image, rows.per_image * length)
            hidden, _ = layer(hidden, to_words, to_regions)
        return Taught(self.predict(self.final_norm(hidden)))

    def _embedded(self, words: Tensor, steps: Tensor) -> Tensor:
        """With sines and cosines of the position, which suit a caption of any length."""
        embeddings = self.embedding(words)
        numbers = torch.arange(embeddings.shape[1], device=words.device, dtype=embeddings.dtype)
        angles = steps[:, None] * LONGEST_WAVE ** -(numbers // 2 * 2 / len(numbers))
        # The embeddings start at a tenth of the waves' size.
        return self.dropout(10 * embeddings + (angles + numbers % 2 * math.pi / 2).sin())

    def _to_regions(
        self, regions: Tensor, places: Tensor, per_image: int, queries: Tensor
    ) -> tuple[Tensor, Tensor]:
        """All of an image's queries meet one copy of its regions."""
        found, weights = self._attend(_padded(queries, places, len(regions), per_image), regions)
        return found.flatten(0, 1).index_select(0, places), weights

    def _attend(
        self, queries: Tensor, pairs: Tensor, hidden_from: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """(B, L, H) and (B, 2A, R, E), to (B, L, H) and the weights (B, A, L, R)."""
        keys, values = pairs.chunk(2, dim=1)
        scores = self._by_head(queries * keys.shape[-1] ** -0.5) @ keys.mT
        if hidden_from is not None:
            scores = scores.masked_fill(hidden_from, -torch.inf)
        weights = scores.softmax(dim=-1)
        return (weights @ values).transpose(1, 2).flatten(2), weights

    def _by_head(self, values: Tensor) -> Tensor:
        return values.unflatten(2, (-1, self.config.hidden_size // self.heads)).transpose(1, 2)


class _Layer(nn.Module):
    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(3))
        self.word_triples = Linear(size, 3 * size, bias=False)
        self.from_words = Linear(size, size)
        self.region_query = Linear(size, size)
        self.from_regions = Linear(size, size)
        self.widen = Linear(size, INNER_RATIO * size)
        self.narrow = Linear(INNER_RATIO * size, size)
        self.dropout = Dropout(dropout)

    def forward(
        self,
        hidden: Tensor,
        to_words: Callable[[Tensor, Tensor], Tensor],
        to_regions: Callable[[Tensor], tuple[Tensor, Tensor]],
    ) -> tuple[Tensor, Tensor]:
        """(T, H) to (T, H), and the weights over the regions."""
        queries, pairs = self.word_triples(self.norms[0](hidden)).tensor_split([hidden.shape[1]], 1)
        hidden = hidden + self.dropout(self.from_words(to_words(queries, pairs)))
        context, weights = to_regions(self.region_query(self.norms[1](hidden)))
        hidden = hidden + self.dropout(self.from_regions(context))
        inner = F.relu(self.widen(self.norms[2](hidden)))
        return hidden + self.dropout(self.narrow(inner)), weights


def _padded(values: Tensor, places: Tensor, groups: int, per_group: int) -> Tensor:
    """(T, H) to (groups, per_group, H), with zeros in the places that none has."""
    empty = values.new_zeros(groups * per_group, values.shape[1])
    return empty.index_put((places,), values).unflatten(0, (groups, per_group))
