"""The language CNN, fused with the image and followed by a recurrent cell (Gu et al., 3.3-3.4)."""

from typing import ClassVar

import torch
from torch import Tensor

from captionbench.decoders.base import Decoder, DecoderConfig, Memory, State, Step, Taught
from captionbench.decoders.cells import Cell, GruCell, LstmCell, NoRecurrence, RhnCell, RnnCell
from captionbench.decoders.kernels.products import Linear
from captionbench.decoders.language_cnn import NewestFirst, OldestFirst
from captionbench.decoders.packing import PackedCaptions, Rows


class Cnnl(Decoder):
    """The memory is g_v of Eq. 10, then the cell's first state.

    The state is the cell's, then the language CNN's.
    """

    reads = "pooled"
    cell_kind: ClassVar[type[Cell]]

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        size = config.hidden_size
        self.project = Linear(config.feature_width, size)
        newest_first = config.alignment == "newest_first"
        self.language_cnn = NewestFirst(config) if newest_first else OldestFirst(config)
        self.fuse_words = Linear(size, size)
        self.fuse_image = Linear(size, size)
        self.cell = self.cell_kind(size) if config.recurrent else NoRecurrence(size)
        self.cell_input = self.cell.input_layer(2 * size)

    def remember(self, features: Tensor) -> Memory:
        v = self.project(self.feature_norm(features))
        image = self.fuse_image(v)
        state = self.cell.zero_state(image)
        if isinstance(self.language_cnn, OldestFirst):
            # Eq. 8 at t = 0: no word has been read, and the image fills the window.
            history = self.language_cnn.of_window(v[:, None].expand(-1, self.config.window, -1))
            state = self.cell(self._cell_inputs(history, image, torch.zeros_like(v)), state)
        return image, *state

    def start(self, memory: Memory, rows: Rows) -> State:
        return *self._first_cell_state(memory, rows), *self.language_cnn.start(len(rows))

    def step(self, memory: Memory, rows: Rows, state: State, words: Tensor) -> Step:
        embeddings, parts = self.embedding(words), self.cell.state_parts
        history, windows = self.language_cnn.step(embeddings, state[parts:])
        image = memory[0].index_select(0, rows.images)
        cell_state = self.cell(self._cell_inputs(history, image, embeddings), state[:parts])
        return Step(self.predict(cell_state[0]), (*cell_state, *windows))

    def teach(self, memory: Memory, captions: PackedCaptions) -> Taught:
        prefixes = captions.prefixes
        history = self.language_cnn(self.embedding(prefixes.last_words), prefixes.previous)
        history = history.index_select(0, prefixes.places)
        image = memory[0].index_select(0, captions.rows.images[captions.row_of_word])
        inputs = self._cell_inputs(history, image, self.embedding(captions.inputs))
        state = self._first_cell_state(memory, captions.rows)
        return Taught(self.predict(self.cell.unroll(inputs, captions.rows_per_step, state)))

    def _first_cell_state(self, memory: Memory, rows: Rows) -> State:
        return tuple(part.index_select(0, rows.images) for part in memory[1:])

    def _cell_inputs(self, history: Tensor, image: Tensor, embeddings: Tensor) -> Tensor:
        fused = 1.7159 * torch.tanh(2 / 3 * (self.fuse_words(history) + image))  # Eq. 10
        return self.cell_input(torch.cat([self.dropout(fused), embeddings], dim=1))  # Eq. 16


class CnnlRnn(Cnnl):
    cell_kind = RnnCell


class CnnlLstm(Cnnl):
    cell_kind = LstmCell


class CnnlGru(Cnnl):
    cell_kind = GruCell


class CnnlRhn(Cnnl):
    cell_kind = RhnCell
