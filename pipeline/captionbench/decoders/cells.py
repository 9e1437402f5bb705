"""Recurrent cells.

A cell holds only its recurrent weights. Its caller multiplies the inputs by theirs, and can do so
for all steps at once. Shapes: B rows, T words in all rows together, H hidden size.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from captionbench.decoders.base import State, first_rows


class Cell(nn.Module):
    """`forward` maps weighted inputs (B, gates × H) and a state to the next, whose [0] is h."""

    gates: ClassVar[int]

    def __init__(self, size: int) -> None:
        super().__init__()
        self.recurrent = nn.Linear(size, self.gates * size, bias=False)

    def input_layer(self, width: int, bias: bool = True) -> nn.Linear:
        return nn.Linear(width, self.recurrent.out_features, bias=bias)

    def unroll(self, inputs: Tensor, rows_per_step: list[int], state: State) -> Tensor:
        """Packed weighted inputs (T, gates × H) to packed hidden states (T, H)."""
        hidden = []
        for step_inputs in inputs.split(rows_per_step):
            state = self(step_inputs, first_rows(state, len(step_inputs)))
            hidden.append(state[0])
        return torch.cat(hidden)


class RnnCell(Cell):
    """Gu et al., Eq. 13."""

    gates = 1

    def forward(self, inputs: Tensor, state: State) -> State:
        return (torch.tanh(inputs + self.recurrent(state[0])),)


class LstmCell(Cell):
    """Katiyar and Borgohain, Eqs. 9-13."""

    gates = 4

    def forward(self, inputs: Tensor, state: State) -> State:
        h, c = state
        i, f, o, z = (inputs + self.recurrent(h)).chunk(4, dim=1)
        c = f.sigmoid() * c + i.sigmoid() * z.tanh()
        return o.sigmoid() * c.tanh(), c
