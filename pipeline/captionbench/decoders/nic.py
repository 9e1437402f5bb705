"""Neural Image Caption, as in Katiyar and Borgohain, section III-B: the image starts an LSTM."""

from torch import Tensor, nn

from captionbench.decoders.base import Decoder, DecoderConfig, Memory, State, Step, Taught
from captionbench.decoders.cells import LstmCell
from captionbench.decoders.packing import PackedCaptions, Rows


class Nic(Decoder):
    reads = "region_mean"  # Eq. 3

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        self.initial = nn.Linear(config.feature_width, 2 * config.hidden_size)
        self.cell = LstmCell(config.hidden_size)
        self.word_input = self.cell.input_layer(config.hidden_size)

    def remember(self, features: Tensor) -> Memory:
        return self.initial(self.feature_norm(features)).tanh().chunk(2, dim=1)  # Eqs. 4 and 5

    def start(self, memory: Memory, rows: Rows) -> State:
        return tuple(part.index_select(0, rows.images) for part in memory)

    def step(self, memory: Memory, rows: Rows, state: State, words: Tensor) -> Step:
        state = self.cell(self.word_input(self.embedding(words)), state)
        return Step(self.predict(state[0]), state)

    def teach(self, memory: Memory, captions: PackedCaptions) -> Taught:
        inputs = self.weigh_inputs(self.word_input, captions)
        hidden = self.cell.unroll(inputs, captions.rows_per_step, self.start(memory, captions.rows))
        return Taught(self.predict(hidden))
