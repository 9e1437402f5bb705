"""Gu et al.'s baselines (4.2): a recurrent cell that sees the image once, as its first input."""

from typing import ClassVar

from torch import Tensor

from captionbench.decoders.base import DecoderConfig, Memory
from captionbench.decoders.cells import AbstractCell, GruCell, LstmCell, RhnCell, RnnCell
from captionbench.decoders.kernels.products import Linear
from captionbench.decoders.word_recurrence import WordRecurrence


class Baseline(WordRecurrence):
    reads = "pooled"
    cell_kind: ClassVar[type[AbstractCell]]

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        self.project = Linear(config.feature_width, config.hidden_size)
        self.cell = self.cell_kind(config.hidden_size)
        self.word_input = self.cell.input_layer(config.hidden_size)

    def remember(self, features: Tensor) -> Memory:
        image = self.project(self.feature_norm(features))
        return self.cell(self.word_input(image), self.cell.zero_state(image))


class Rnn(Baseline):
    cell_kind = RnnCell


class Lstm(Baseline):
    cell_kind = LstmCell


class Gru(Baseline):
    cell_kind = GruCell


class Rhn(Baseline):
    cell_kind = RhnCell
