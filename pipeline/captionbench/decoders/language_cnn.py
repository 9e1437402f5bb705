"""The layers of the language CNN of Gu et al., section 3.2. `windows` lays the words out for them.

Shapes: H hidden size, k a kernel's size.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from captionbench.decoders.base import DecoderConfig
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


def _layer(size: int, span: int) -> nn.Linear:
    """One output position, from `span` input positions side by side."""
    layer = Linear(span * size, size)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)
    return layer
