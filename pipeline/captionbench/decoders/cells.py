"""Recurrent cells.

A cell holds only its recurrent weights. Its caller multiplies the inputs by theirs, and can do so
for all steps at once. Shapes: B rows, T words in all rows together, H hidden size.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from captionbench.decoders.base import State, first_rows
from captionbench.decoders.kernels.products import Linear, time_loop


class AbstractCell(nn.Module):
    """`forward` maps weighted inputs (B, gates × H) and a state to the next, whose [0] is h."""

    gates: ClassVar[int]
    state_parts: ClassVar[int] = 1

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def input_layer(self, width: int, bias: bool = True) -> nn.Linear:
        return Linear(width, self.gates * self.size, bias=bias)

    def zero_state(self, like: Tensor) -> State:
        return (like.new_zeros(len(like), self.size),) * self.state_parts

    def unroll(self, inputs: Tensor, rows_per_step: list[int], state: State) -> Tensor:
        """Packed weighted inputs (T, gates × H) to packed hidden states (T, H)."""
        hidden = []
        with time_loop():
            for step_inputs in inputs.split(rows_per_step):
                state = self(step_inputs, first_rows(state, len(step_inputs)))
                hidden.append(state[0])
        return torch.cat(hidden)


class NoRecurrence(AbstractCell):
    """Gu et al.'s Eq. 13 without the previous state: a plain hidden layer."""

    gates = 1

    def forward(self, inputs: Tensor, state: State) -> State:
        return (inputs.tanh(),)


class RecurrentCell(AbstractCell):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.recurrent = Linear(size, self.gates * size, bias=False)


class RnnCell(RecurrentCell):
    """Gu et al., Eq. 13."""

    gates = 1

    def forward(self, inputs: Tensor, state: State) -> State:
        return (torch.tanh(inputs + self.recurrent(state[0])),)


class LstmCell(RecurrentCell):
    """Katiyar and Borgohain, Eqs. 9-13."""

    gates = 4
    state_parts = 2

    def forward(self, inputs: Tensor, state: State) -> State:
        h, c = state
        i, f, o, z = (inputs + self.recurrent(h)).chunk(4, dim=1)
        c = f.sigmoid() * c + i.sigmoid() * z.tanh()
        return o.sigmoid() * c.tanh(), c


class GruCell(RecurrentCell):
    """The gated recurrent unit, with the reset gate after the recurrent weights, as in PyTorch."""

    gates = 3

    def forward(self, inputs: Tensor, state: State) -> State:
        (h,) = state
        reset_x, update_x, new_x = inputs.chunk(3, dim=1)
        reset_h, update_h, new_h = self.recurrent(h).chunk(3, dim=1)
        new = torch.tanh(new_x + (reset_x + reset_h).sigmoid() * new_h)
        return (new + (update_x + update_h).sigmoid() * (h - new),)


class RhnCell(RecurrentCell):
    """The recurrent highway network of Gu et al., Eqs. 14 and 15."""

    gates = 3

    def forward(self, inputs: Tensor, state: State) -> State:
        (r,) = state
        t, c, h = (inputs + self.recurrent(r)).chunk(3, dim=1)
        return (h.tanh() * t.sigmoid() + c.sigmoid() * r,)
