"""Soft attention, as in Katiyar and Borgohain, section III-C, after Xu et al. (2015).

Shapes: N images, B rows, R regions, H hidden size, A attention size.
"""

import torch
from torch import Tensor, nn

from captionbench.datasets.vocabulary import PAD
from captionbench.decoders.base import (
    Decoder,
    DecoderConfig,
    Memory,
    State,
    Step,
    Taught,
    first_rows,
)
from captionbench.decoders.cells import LstmCell
from captionbench.decoders.kernels.products import Linear, product, time_loop
from captionbench.decoders.packing import PackedCaptions, Rows


class SoftAttention(Decoder):
    reads = "regions"

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        size, attention_size = config.hidden_size, config.hidden_size // 4
        self.project = Linear(config.feature_width, size)
        self.initial = Linear(size, 2 * size)
        self.key = Linear(size, attention_size)
        self.query = Linear(size, attention_size, bias=False)
        self.score = nn.Linear(attention_size, 1, bias=False)
        self.gate = nn.Linear(size, 1)
        self.cell = LstmCell(size)
        self.word_input = self.cell.input_layer(size)
        self.context_input = self.cell.input_layer(size, bias=False)
        self.deep = Linear(2 * size, size) if config.deep_output else None

    def remember(self, features: Tensor) -> Memory:
        regions = self.project(self.feature_norm(features))  # (N, R, H)
        h0, c0 = self.initial(regions.mean(dim=1)).tanh().chunk(2, dim=1)  # Eqs. 3-5
        return regions.mT, 2 * self.key(regions), h0, c0

    def start(self, memory: Memory, rows: Rows) -> State:
        return tuple(part.index_select(0, rows.images) for part in memory[2:])

    def step(self, memory: Memory, rows: Rows, state: State, words: Tensor) -> Step:
        inputs = self.word_input(self.embedding(words))
        state, context, weights = self._advance(memory, rows, state, inputs)
        return Step(self._logits(state[0], context), state, weights)

    def teach(self, memory: Memory, captions: PackedCaptions) -> Taught:
        inputs = self.weigh_inputs(self.word_input, captions)
        state = self.start(memory, captions.rows)
        steps = []
        with time_loop():
            for words in inputs.split(captions.rows_per_step):
                rows = captions.rows.first(len(words))
                state = first_rows(state, len(rows))
                state, context, weights = self._advance(memory, rows, state, words)
                steps.append((state[0], context, weights))
        hidden, context, weights = map(torch.cat, zip(*steps, strict=True))
        penalty = self._doubly_stochastic_penalty(weights, captions)
        return Taught(self._logits(hidden, context), penalty)

    def _advance(
        self, memory: Memory, rows: Rows, state: State, word_inputs: Tensor
    ) -> tuple[State, Tensor, Tensor]:
        regions, keys, *_ = memory
        h = state[0]
        # tanh(x) is 2 sigmoid(2x) - 1, which a CPU finds in a third of the time. The keys have
        # their 2 already, and the 1 would move all scores alike.
        mixed = keys.index_select(0, rows.images).add_(self.query(h)[:, None], alpha=2).sigmoid_()
        weights = (2 * self.score(mixed).squeeze(2)).softmax(dim=1)  # Eqs. 14 and 15
        context = self.gate(h).sigmoid() * _weighted_sum(weights, regions, rows)  # Eq. 16
        state = self.cell(word_inputs + self.context_input(context), state)  # Eqs. 17-21
        return state, context, weights

    def _logits(self, hidden: Tensor, context: Tensor) -> Tensor:
        """A deep output, after Xu et al.'s Eq. 7, lets the word depend on the context directly."""
        if self.deep is not None:
            hidden = hidden + self.deep(torch.cat([self.dropout(hidden), context], dim=1)).relu()
        return self.predict(hidden)

    def _doubly_stochastic_penalty(self, weights: Tensor, captions: PackedCaptions) -> Tensor:
        """Xu et al.'s Eq. 14, as a mean over regions, so that its weight suits any grid."""
        totals = weights.new_zeros(len(captions.rows), weights.shape[1])
        is_word = captions.targets[:, None] != PAD  # Only a CUDA graph's batch has padding.
        totals = totals.index_add(0, captions.row_of_word, weights * is_word)
        return self.config.attention_penalty * (1 - totals).square().mean(dim=1).sum()


def _weighted_sum(weights: Tensor, regions: Tensor, rows: Rows) -> Tensor:
    """(B, R) and (N, H, R) to (B, H). An image's rows share its regions, which are not copied."""
    by_slot = weights.new_zeros(len(regions) * rows.per_image, weights.shape[1])
    by_image = by_slot.index_put((rows.slots,), weights).unflatten(0, (len(regions), -1))
    return product(by_image, regions).flatten(0, 1).index_select(0, rows.slots)
