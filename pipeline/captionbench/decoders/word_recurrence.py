"""For `nic` and the baselines: the image sets a cell's first state, then it reads words."""

from torch import Tensor, nn

from captionbench.decoders.base import Decoder, Memory, State, Step, Taught
from captionbench.decoders.cells import AbstractCell
from captionbench.decoders.packing import PackedCaptions, Rows


class WordRecurrence(Decoder):
    """A subclass makes these two modules, and its `remember` returns the cell's first state."""

    cell: AbstractCell
    word_input: nn.Linear

    def start(self, memory: Memory, rows: Rows) -> State:
        return tuple(part.index_select(0, rows.images) for part in memory)

    def step(self, memory: Memory, rows: Rows, state: State, words: Tensor) -> Step:
        state = self.cell(self.word_input(self.embedding(words)), state)
        return Step(self.predict(state[0]), state)

    def teach(self, memory: Memory, captions: PackedCaptions) -> Taught:
        inputs = self.weigh_inputs(self.word_input, captions)
        hidden = self.cell.unroll(inputs, captions.rows_per_step, self.start(memory, captions.rows))
        return Taught(self.predict(hidden))
