"""Gu et al.'s language CNN (3.2), fused with the image and followed by a recurrent cell (3.3-3.4).

Shapes: B rows, T words in all rows together, L window, H hidden size, k a kernel's size.
"""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn

from captionbench.decoders.base import Decoder, DecoderConfig, Memory, State, Step, Taught
from captionbench.decoders.cells import (
    AbstractCell,
    GruCell,
    LstmCell,
    NoRecurrence,
    RhnCell,
    RnnCell,
)
from captionbench.decoders.kernels.products import Linear
from captionbench.decoders.packing import PackedCaptions, Rows

# From each position's values (..., H) to its segment of k neighbouring positions (..., k, H).
Segments = Callable[[Tensor, int], Tensor]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "square_gauss": lambda r: r.square() * torch.exp(-r.square() / 2),  # the authors' code
}


class LanguageCnn(nn.Module):
    """`layers` are the convolutions, followed by the fully connected layer."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.window, self.kernels, self.pooling = config.window, config.kernels, config.pooling
        self.activation = ACTIVATIONS[config.activation]
        self.positions_left = self.window - sum(kernel - 1 for kernel in self.kernels)
        last_inputs = {"none": self.positions_left, "max": 1, "parallel_max": len(self.kernels)}
        spans = (*self.kernels, last_inputs[self.pooling])
        self.layers = nn.ModuleList(_layer(size, span) for span in spans)
        self.highway_value = Linear(size, size)
        self.highway_gate = Linear(size, size)
        nn.init.constant_(self.highway_gate.bias, -2)

    def represent(self, embeddings: Tensor, segments: Segments) -> Tensor:
        """The vector y of Eq. 2."""

        def convolve(values: Tensor, depth: int) -> Tensor:  # Eq. 7
            segment = segments(values, self.kernels[depth])
            return self.activation(self.layers[depth](segment.flatten(-2)))

        if self.pooling == "parallel_max":
            peaks = [
                segments(convolve(embeddings, place), self.window - kernel + 1).amax(dim=-2)
                for place, kernel in enumerate(self.kernels)
            ]
            values = torch.cat(peaks, dim=-1)
        else:
            values = embeddings
            for depth in range(len(self.kernels)):
                values = convolve(values, depth)
            positions = segments(values, self.positions_left)
            values = positions.amax(dim=-2) if self.pooling == "max" else positions.flatten(-2)
        return self._highway(self.activation(self.layers[-1](values)))

    def _highway(self, values: Tensor) -> Tensor:
        gate = self.highway_gate(values).sigmoid()
        return gate * self.activation(self.highway_value(values)) + (1 - gate) * values


class NewestFirst(LanguageCnn):
    """The window of the authors' code, which moves by one place a step.

    So do each layer's outputs, and only the newest has to be computed: all steps together are one
    causal convolution.
    """

    def forward(self, embeddings: Tensor, previous: Tensor) -> Tensor:
        """All steps at once: (T, H) to (T, H). `previous` is as in `Prefixes`."""
        history = _history(previous, self.window)
        padded = _with_zero_row(embeddings)
        return self.represent(padded, lambda values, span: _gather(values, history[:, :span]))[:-1]

    def start(self, rows: int) -> State:
        """What each layer has read of an empty window. Biases make it nonzero."""
        state = []

        def segments(values: Tensor, span: int) -> Tensor:
            state.append(values.expand(rows, span - 1, -1))
            return values.expand(span, -1)

        self.represent(torch.zeros_like(self.highway_gate.bias), segments)
        return tuple(state)

    def step(self, embeddings: Tensor, state: State) -> tuple[Tensor, State]:
        earlier, kept = iter(state), []

        def segments(values: Tensor, span: int) -> Tensor:
            segment = torch.cat([values[:, None], next(earlier)], dim=1)
            kept.append(segment[:, : span - 1])
            return segment

        return self.represent(embeddings, segments), tuple(kept)


class OldestFirst(LanguageCnn):
    """The window of Eq. 8. Its words keep their places, so each step convolves all of it anew."""

    def forward(self, embeddings: Tensor, previous: Tensor) -> Tensor:
        history = _history(previous, self.window)[:-1]
        counts = (history < len(history)).sum(dim=1)
        return self._of_recent(_gather(_with_zero_row(embeddings), history), counts)

    def start(self, rows: int) -> State:
        """The last L embeddings, newest first, and how many of them are words."""
        bias = self.highway_gate.bias
        return bias.new_zeros(rows, self.window, len(bias)), bias.new_zeros(rows, dtype=torch.long)

    def step(self, embeddings: Tensor, state: State) -> tuple[Tensor, State]:
        recent = torch.cat([embeddings[:, None], state[0][:, :-1]], dim=1)
        counts = (state[1] + 1).clamp(max=self.window)
        return self._of_recent(recent, counts), (recent, counts)

    def of_window(self, window: Tensor) -> Tensor:
        """(B, L, H) to (B, H)."""
        return self.represent(window, lambda values, span: values.unfold(1, span, 1).mT)[:, 0]

    def _of_recent(self, recent: Tensor, counts: Tensor) -> Tensor:
        places = torch.arange(self.window, device=counts.device)
        words_reversed = torch.where(places < counts[:, None], counts[:, None] - 1 - places, places)
        return self.of_window(recent.take_along_dim(words_reversed[..., None], dim=1))


def _history(previous: Tensor, length: int) -> Tensor:
    """(T + 1, length): each word's place, and those of the words before it.

    Place T stands for all before a caption's start, and is its own predecessor.
    """
    previous = torch.cat([previous, previous.new_full((1,), len(previous))])
    history = [torch.arange(len(previous), device=previous.device)]
    while len(history) < length:
        history.append(previous[history[-1]])
    return torch.stack(history, dim=1)


def _with_zero_row(embeddings: Tensor) -> Tensor:
    return torch.cat([embeddings, embeddings.new_zeros(1, embeddings.shape[1])])


def _gather(values: Tensor, places: Tensor) -> Tensor:
    """`values[places]`, by an operation with a faster backward pass."""
    return values.index_select(0, places.flatten()).unflatten(0, places.shape)


def _layer(size: int, span: int) -> nn.Linear:
    """One output position, from `span` input positions side by side."""
    layer = Linear(span * size, size)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)
    return layer


class Cnnl(Decoder):
    """The memory is g_v of Eq. 10, then the cell's first state.

    The state is the cell's, then the language CNN's.
    """

    reads = "pooled"
    cell_kind: ClassVar[type[AbstractCell]]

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
