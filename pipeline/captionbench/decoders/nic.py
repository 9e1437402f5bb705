"""Neural Image Caption, as in Katiyar and Borgohain, section III-B: the image starts an LSTM."""

from torch import Tensor

from captionbench.decoders.base import DecoderConfig, Memory
from captionbench.decoders.cells import LstmCell
from captionbench.decoders.kernels.products import Linear
from captionbench.decoders.word_recurrence import WordRecurrence


class Nic(WordRecurrence):
    reads = "region_mean"  # Eq. 3

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        self.initial = Linear(config.feature_width, 2 * config.hidden_size)
        self.cell = LstmCell(config.hidden_size)
        self.word_input = self.cell.input_layer(config.hidden_size)

    def remember(self, features: Tensor) -> Memory:
        return self.initial(self.feature_norm(features)).tanh().chunk(2, dim=1)  # Eqs. 4 and 5
