"""The language CNN, fused with the image and followed by a recurrent cell (Gu et al., 3.3-3.4)."""

import torch
from torch import Tensor, nn

from captionbench.decoders.base import Decoder, DecoderConfig, Memory, State, Step, Taught
from captionbench.decoders.cells import RnnCell
from captionbench.decoders.language_cnn import LanguageCnn
from captionbench.decoders.packing import PackedCaptions, Rows


class CnnlRnn(Decoder):
    """The state is the cell's, followed by the language CNN's."""

    reads = "pooled"

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        size = config.hidden_size
        self.project = nn.Linear(config.feature_width, size)
        self.language_cnn = LanguageCnn(size, config.window, config.kernels)
        self.fuse_words = nn.Linear(size, size)
        self.fuse_image = nn.Linear(size, size)
        self.cell = RnnCell(size)
        self.cell_input = self.cell.input_layer(2 * size)

    def remember(self, features: Tensor) -> Memory:
        return (self.fuse_image(self.project(self.feature_norm(features))),)  # g_v of Eq. 10

    def start(self, memory: Memory, rows: Rows) -> State:
        return (self._first_hidden(memory, rows), *self.language_cnn.start(len(rows)))

    def step(self, memory: Memory, rows: Rows, state: State, words: Tensor) -> Step:
        embeddings = self.embedding(words)
        history, windows = self.language_cnn.step(embeddings, state[1:])
        image = memory[0].index_select(0, rows.images)
        (hidden,) = self.cell(self._cell_inputs(history, image, embeddings), state[:1])
        return Step(self.predict(hidden), (hidden, *windows))

    def teach(self, memory: Memory, captions: PackedCaptions) -> Taught:
        embeddings = self.embedding(captions.inputs)
        history = self.language_cnn(embeddings, captions.previous)
        image = memory[0].index_select(0, captions.rows.images[captions.row_of_word])
        inputs = self._cell_inputs(history, image, embeddings)
        state = (self._first_hidden(memory, captions.rows),)
        return Taught(self.predict(self.cell.unroll(inputs, captions.rows_per_step, state)))

    def _first_hidden(self, memory: Memory, rows: Rows) -> Tensor:
        return memory[0].new_zeros(len(rows), self.config.hidden_size)

    def _cell_inputs(self, history: Tensor, image: Tensor, embeddings: Tensor) -> Tensor:
        fused = 1.7159 * torch.tanh(2 / 3 * (self.fuse_words(history) + image))  # Eq. 10
        return self.cell_input(torch.cat([self.dropout(fused), embeddings], dim=1))  # Eq. 16
