"""The language CNN of Gu et al., Eqs. 6 and 7, on a window that has the newest word first.

That window moves by one place a step, so each layer's outputs move by one place too, and only the
newest has to be computed: all steps together are one causal convolution.

Shapes: B rows, T words in all rows together, H hidden size.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from captionbench.decoders.base import State


class LanguageCnn(nn.Module):
    def __init__(self, size: int, window: int, kernels: tuple[int, ...]) -> None:
        super().__init__()
        # The last layer is the fully connected one: it spans all positions that the others leave.
        self.kernels = (*kernels, window - sum(kernel - 1 for kernel in kernels))
        self.layers = nn.ModuleList(_convolution(size, kernel) for kernel in self.kernels)
        self.highway_value = nn.Linear(size, size)
        self.highway_gate = nn.Linear(size, size)
        nn.init.constant_(self.highway_gate.bias, -2)

    def forward(self, embeddings: Tensor, previous: Tensor) -> Tensor:
        """All steps at once: packed (T, H) to (T, H). `previous` is that of `PackedCaptions`."""
        # Row T stands for every place before the caption's start. Its predecessor is itself.
        previous = torch.cat([previous, previous.new_full((1,), len(previous))])
        history = [torch.arange(len(previous), device=previous.device)]
        while len(history) < max(self.kernels):
            history.append(previous[history[-1]])
        values = torch.cat([embeddings, embeddings.new_zeros(1, embeddings.shape[1])])
        for kernel, layer in zip(self.kernels, self.layers, strict=True):
            places = torch.stack(history[:kernel], dim=1).flatten()
            values = layer(values.index_select(0, places).view(len(values), -1)).relu()
        return self._highway(values[:-1])

    def start(self, rows: int) -> State:
        """Each layer's last inputs (B, kernel - 1, H), newest first, for an empty window."""
        pairs = zip(self.kernels, self._padding(), strict=False)
        return tuple(padding.expand(rows, kernel - 1, -1) for kernel, padding in pairs)

    def step(self, embeddings: Tensor, state: State) -> tuple[Tensor, State]:
        values, kept = embeddings, []
        for layer, earlier in zip(self.layers, state, strict=True):
            segment = torch.cat([values[:, None], earlier], dim=1)
            kept.append(segment[:, :-1])
            values = layer(segment.flatten(1)).relu()
        return self._highway(values), tuple(kept)

    def _padding(self) -> Iterator[Tensor]:
        """What each layer reads where the window holds only zeros. Biases make it nonzero."""
        values = torch.zeros_like(self.highway_gate.bias)
        for kernel, layer in zip(self.kernels, self.layers, strict=True):
            yield values
            values = layer(values.repeat(kernel)).relu()

    def _highway(self, values: Tensor) -> Tensor:
        gate = self.highway_gate(values).sigmoid()
        return gate * self.highway_value(values).relu() + (1 - gate) * values


def _convolution(size: int, kernel: int) -> nn.Linear:
    """One output position, from `kernel` input positions side by side."""
    layer = nn.Linear(kernel * size, size)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)
    return layer
