"""The interface that training and search know.

Shapes: N images, B rows, T words in all rows together, R regions, D feature width, V vocabulary.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from captionbench.decoders.kernels.products import Linear
from captionbench.decoders.layers import Dropout, FeatureNorm
from captionbench.decoders.packing import PackedCaptions, Rows
from captionbench.decoders.settings import WIDEST
from captionbench.decoders.settings import DecoderConfig as DecoderConfig
from captionbench.features.cache import FeatureKind

Memory = tuple[Tensor, ...]  # each (N, ...): what a decoder keeps of an image; never reordered
State = tuple[Tensor, ...]  # each (B, ...): what it keeps of a row's words; search reorders it


class Step(NamedTuple):
    logits: Tensor  # (B, V)
    state: State
    attention: Tensor | None = None  # (B, R)


class Taught(NamedTuple):
    logits: Tensor  # (T, V), in the order of the packed targets
    penalty: Tensor | float = 0.0  # added to the sum of the words' losses


class Decoder(nn.Module, ABC):
    """docs/python.md has the contract. `Settings` may be a dataclass of a plug-in's own."""

    reads: ClassVar[FeatureKind]
    Settings: ClassVar[type | None] = None
    widest_auto_size: ClassVar[int] = WIDEST

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config = config
        self.settings: Any = self.Settings and self.Settings(**config.own)
        self.feature_norm = FeatureNorm(config.feature_width, config.feature_dropout)
        self.embedding = nn.Embedding(config.vocabulary_size, config.hidden_size)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.dropout = Dropout(config.dropout)
        self.output = Linear(config.hidden_size, config.vocabulary_size)

    @abstractmethod
    def remember(self, features: Tensor) -> Memory:
        """All work that is done once per image, from (N, R, D) for regions or else (N, D)."""

    @abstractmethod
    def start(self, memory: Memory, rows: Rows) -> State:
        """The state before the first word."""

    @abstractmethod
    def step(self, memory: Memory, rows: Rows, state: State, words: Tensor) -> Step:
        """Read one word (B,) in each row and predict the next."""

    def teach(self, memory: Memory, captions: PackedCaptions) -> Taught:
        """Predict each word from the true ones before it. Override this to do it faster."""
        state = self.start(memory, captions.rows)
        logits = []
        for words in captions.inputs.split(captions.rows_per_step):
            rows = captions.rows.first(len(words))
            step = self.step(memory, rows, first_rows(state, len(words)), words)
            state = step.state
            logits.append(step.logits)
        return Taught(torch.cat(logits))

    def forward(self, features: Tensor, captions: PackedCaptions) -> Taught:
        return self.teach(self.remember(features), captions)

    @torch.no_grad()
    def start_from_frequencies(self, word_counts: Tensor) -> None:
        """Else the first updates learn the words' frequencies by saturating the hidden layers."""
        self.output.bias.copy_(((word_counts + 1) / (word_counts + 1).sum()).log())

    def weigh_inputs(self, layer: nn.Module, captions: PackedCaptions) -> Tensor:
        """`layer` of every input word's embedding, computed once for each distinct word."""
        embeddings = self.embedding(captions.distinct_inputs)
        # In full precision, since the backward pass adds up hundreds of gradients for a word.
        return layer(embeddings).to(embeddings.dtype).index_select(0, captions.input_places)

    def predict(self, hidden: Tensor) -> Tensor:
        return self.output(self.dropout(hidden))


def first_rows(state: State, count: int) -> State:
    """The state of the rows whose captions have not ended."""
    return state if count == len(state[0]) else tuple(part[:count] for part in state)
