"""The language CNN of Gu et al., section 3.2, with the two ways to lay out its window.

Shapes: B rows, T words in all rows together, L window, H hidden size, k a kernel's size.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from captionbench.decoders.base import DecoderConfig, State
from captionbench.decoders.kernels.products import Linear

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
