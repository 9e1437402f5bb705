"""`cb.Decoder`, which learns the words of the training captions and writes one at a time.

Shapes: N images, B rows, T words in all rows together, R regions, D feature width, V vocabulary.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from captionbench.datasets.vocabulary import END, START, Vocabulary
from captionbench.decoders.contract import (
    AbstractDecoder,
    Sampled,
    SummedLoss,
    Tokens,
    WordWeights,
    Written,
)
from captionbench.decoders.kernels.cross_entropy import summed_cross_entropy
from captionbench.decoders.kernels.lookup import looked_up
from captionbench.decoders.kernels.products import Linear, time_loop
from captionbench.decoders.layers import Dropout, FeatureNorm
from captionbench.decoders.packing import PackedCaptions, pack_captions
from captionbench.decoders.packing import Rows as Rows
from captionbench.decoders.search import Mixture, Writer, beam_search, sample_words, writable
from captionbench.decoders.settings import CaptionSettings
from captionbench.decoders.settings import DecoderConfig as DecoderConfig

INPUTS_AT_FULL_RATE = 256
Memory = tuple[Tensor, ...]  # each (N, ...): what a decoder keeps of an image; never reordered
State = tuple[Tensor, ...]  # each (B, ...): what it keeps of a row's words; search reorders it


class Step(NamedTuple):
    logits: Tensor  # (B, V)
    state: State
    attention: Tensor | None = None  # (B, R)


class Taught(NamedTuple):
    logits: Tensor  # (T, V), in the order of the packed targets
    penalty: Tensor | float = 0.0  # added to the sum of the words' losses

    def loss(self, targets: Tensor, smoothing: float) -> SummedLoss:
        return SummedLoss(summed_cross_entropy(self.logits, targets, smoothing), self.penalty)


class Decoder(AbstractDecoder):
    """A subclass writes `remember`, `start` and `step`, as docs/python.md says."""

    joins_ensembles = True
    tokenizer: Vocabulary

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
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

    def weigh_inputs(self, layer: nn.Module, captions: PackedCaptions) -> Tensor:
        """`layer` of every input word's embedding, computed once for each distinct word."""
        return looked_up(layer(self.embedding(captions.distinct_inputs)), captions.input_places)

    def predict(self, hidden: Tensor) -> Tensor:
        return self.output(self.dropout(hidden))

    # The rest is `AbstractDecoder`'s contract, in terms of the methods above.

    @classmethod
    def untrained(
        cls, config: DecoderConfig, vocabulary: Vocabulary, feature_record: Mapping[str, Any]
    ) -> Self:
        decoder = cls(config)
        decoder.tokenizer = vocabulary
        return decoder

    @torch.no_grad()
    def start_from_data(self, features: Tensor, captions: Tokens) -> None:
        self.feature_norm.fit(features)
        # Else the first updates learn the words' frequencies by saturating the hidden layers.
        words = np.concatenate([caption for own in captions for caption in own])
        counts = torch.from_numpy(np.bincount(words, minlength=self.config.vocabulary_size)) + 1
        self.output.bias.copy_((counts / counts.sum()).log())

    def parameter_rates(self) -> list[tuple[nn.Parameter, float]]:
        """Adam moves a layer's output in proportion to its inputs, so wide layers go slower."""

        def share(weights: Tensor) -> float:
            is_outer = weights is self.embedding.weight or weights is self.output.weight
            if is_outer or weights.ndim < 2:
                return 1.0
            return min(1.0, INPUTS_AT_FULL_RATE / weights[0].numel())

        return [(weights, share(weights)) for weights in self.parameters()]

    def caption_loss(self, memory: Memory, captions: Tokens, smoothing: float) -> SummedLoss:
        packed = pack_captions(captions, memory[0].device)
        return Taught(*self.teach(memory, packed)).loss(packed.targets, smoothing)

    def sample_captions(
        self, memory: Memory, per_photo: int, greedy: bool = False
    ) -> list[list[Sampled]]:
        vocabulary = self.tokenizer

        def sampled(tokens: list[int]) -> Sampled:
            # Its text would hide a stray full stop or space from the reward.
            words = [vocabulary.words[token] for token in tokens if token != END]
            return Sampled(vocabulary.decode(tokens), tokens, tokens[-1] == END, words)

        drawn = sample_words(self, memory, per_photo, vocabulary.max_words, greedy)
        return [list(map(sampled, own)) for own in drawn]

    def sample_log_probabilities(self, memory: Memory, samples: Tokens) -> Tensor:
        packed = pack_captions(samples, memory[0].device)
        logits = writable(self.teach(memory, packed).logits)
        surprise = F.cross_entropy(logits, packed.targets, reduction="none")
        by_slot = surprise.new_zeros(len(samples) * packed.rows.per_image)
        by_slot = by_slot.index_add(0, packed.rows.slots[packed.row_of_word], surprise)
        return -by_slot.view(len(samples), -1)

    def search_captions(self, memory: Memory, settings: CaptionSettings) -> list[Written]:
        return _search(self, memory, _images_in(memory), self.tokenizer, settings)

    def search_together(
        self,
        members: Sequence[Self],
        memories: Sequence[Memory],
        shares: Sequence[float],
        settings: CaptionSettings,
    ) -> list[Written]:
        images = _images_in(memories[0])
        return _search(Mixture(members, shares), memories, images, self.tokenizer, settings)

    def attention_maps(self, memory: Memory, captions: Sequence[str]) -> list[WordWeights]:
        vocabulary, rows = self.tokenizer, Rows(_images_in(memory), 1)
        inputs = [torch.tensor([START, *vocabulary.encode(text)][:-1]) for text in captions]
        state, steps = self.start(memory, rows), []
        with time_loop():
            for last_words in pad_sequence(inputs).to(memory[0].device):
                _, state, weights = self.step(memory, rows, state, last_words)
                if weights is None:
                    return []
                steps.append(weights)
        written = (vocabulary.split(text)[: vocabulary.max_words] for text in captions)
        pairs = zip(written, torch.stack(steps, dim=1).float().cpu(), strict=True)
        return [(words, weights[: len(words)]) for words, weights in pairs]


def first_rows(state: State, count: int) -> State:
    """The state of the rows whose captions have not ended."""
    return state if count == len(state[0]) else tuple(part[:count] for part in state)


def _images_in(memory: Memory) -> Tensor:
    return torch.arange(len(memory[0]), device=memory[0].device)


def _search(
    writer: Writer, memory: object, images: Tensor, words: Vocabulary, settings: CaptionSettings
) -> list[Written]:
    found = beam_search(writer, memory, images, words.max_words, settings)
    return [Written(words.decode(best.words), best.log_probability) for best in found]
