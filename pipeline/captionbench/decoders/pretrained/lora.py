"""The decoder's contract, met by a frozen language model with low-rank adapters."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from captionbench.core.hardware import DTYPES
from captionbench.core.runtime import make_room_for_a_network
from captionbench.core.settings import Precision
from captionbench.datasets.vocabulary import Vocabulary
from captionbench.decoders.contract import AbstractDecoder, Sampled, SummedLoss, Tokens, Written
from captionbench.decoders.kernels.cross_entropy import summed_cross_entropy
from captionbench.decoders.pretrained.adapters import ADAPTER, adapted_layers, with_adapters
from captionbench.decoders.pretrained.dialogue import Dialogue
from captionbench.decoders.pretrained.language_model import LanguageModel
from captionbench.decoders.pretrained.search import TEMPERATURE, Limits, beam_search, sample
from captionbench.decoders.pretrained.source import Source
from captionbench.decoders.settings import CaptionSettings, DecoderConfig, LoraSettings

# Of train.learning_rate, whose default suits decoders that start from nothing. The half that
# starts at zero goes faster, as in LoRA+ (Hayou et al., 2024).
SHARE_OF_RATE = {"lora_A": 1 / 8, "lora_B": 1 / 2}
LEAST_LIMIT = 32  # tokens
MERGED = "the weights of its export, less the adapter"


class Lora(AbstractDecoder):
    """With a rank of 0 it has no adapters, and is the model as published."""

    reads = "tokens"
    version = 2
    Settings = LoraSettings
    least_auto_epochs = 2
    least_auto_updates = 1500
    auto_captions_per_batch = 20

    tokenizer: Dialogue
    most_tokens: Tensor

    def __init__(self, config: DecoderConfig, source: Source, size: int) -> None:
        super().__init__(config)
        make_room_for_a_network()
        self.source, network = source, source.network()
        with source.explaining_failure():
            self.tokenizer = Dialogue(source.processor(size), self.settings.prompt, size)
            if self.settings.lora_rank:
                with_adapters(network, self.settings.lora_rank)
        self.model = LanguageModel(network, self.tokenizer, self.settings.full_gradient)
        self.register_buffer("most_tokens", torch.tensor(LEAST_LIMIT))

    @classmethod
    def untrained(
        cls, config: DecoderConfig, vocabulary: Vocabulary, feature_record: Mapping[str, Any]
    ) -> Self:
        return cls(config, Source.of(feature_record), feature_record["preprocessing"]["size"])

    def adapter_state(self) -> dict[str, Tensor]:
        """By their names in the whole network."""
        return {k: v for k, v in self.model.network.state_dict().items() if ".lora_" in k}

    def stored_state(self) -> dict[str, Tensor]:
        return {**self.adapter_state(), "most_tokens": self.most_tokens}

    @torch.no_grad()
    def load_stored_state(self, stored: Mapping[str, Tensor]) -> None:
        due = self.stored_state()
        if due.keys() != stored.keys():
            raise ValueError(f"its adapter does not fit {self.source.name}")
        for name, value in due.items():
            value.copy_(stored[name])
        # Taken apart again, they round as they did when they were scored.
        for layer in adapted_layers(self) if self.config.base == MERGED else ():
            layer.base_layer.weight -= layer.get_delta_weight(ADAPTER)

    def set_precision(self, precision: Precision) -> None:
        # Not its buffers: positions need all their digits.
        for weights in self.parameters():
            if not weights.requires_grad:
                weights.data = weights.data.to(DTYPES[precision])

    def train(self, mode: bool = True) -> Self:
        """A model's own dropout stays off, as it is when it writes."""
        return super().train(False)

    def start_from_data(self, features: Tensor, captions: Tokens) -> None:
        """It may write as much as the longest of all but one caption in a hundred, and a bit."""
        lengths = sorted(len(caption) for own in captions for caption in own)
        self.most_tokens.fill_(
            max(LEAST_LIMIT, math.ceil(1.25 * lengths[len(lengths) * 99 // 100]))
        )

    def parameter_rates(self) -> list[tuple[nn.Parameter, float]]:
        return [
            (getattr(layer, half)[ADAPTER].weight, share)
            for layer in adapted_layers(self)
            for half, share in SHARE_OF_RATE.items()
        ]

    def remember(self, features: Tensor) -> Tensor:
        return features

    def caption_loss(self, memory: Tensor, captions: Tokens, smoothing: float) -> SummedLoss:
        def summed(logits: Tensor, targets: Tensor) -> Tensor:
            return summed_cross_entropy(logits, targets, smoothing)[None]

        return SummedLoss(self.model.predicted(memory, captions, summed).sum())

    def sample_log_probabilities(self, memory: Tensor, samples: Tokens) -> Tensor:
        def surprise(logits: Tensor, targets: Tensor) -> Tensor:
            return F.cross_entropy(logits.float() / TEMPERATURE, targets, reduction="none")

        each = self.model.predicted(memory, samples, surprise)
        by_sample = each.split([len(sample) for own in samples for sample in own])
        return -torch.stack([own.sum() for own in by_sample]).view(len(samples), -1)

    def sample_captions(
        self, memory: Tensor, per_photo: int, greedy: bool = False
    ) -> list[list[Sampled]]:
        limits, text = self.limits, self.tokenizer.decode
        write = partial(sample, per_photo=per_photo, limits=limits, greedy=greedy)
        drawn = self.model.written(memory, per_photo * limits.most_tokens, write)
        return [[Sampled(text(row), row, row[-1] == limits.end) for row in own] for own in drawn]

    def search_captions(self, memory: Tensor, settings: CaptionSettings) -> list[Written]:
        question, limits = self.model.prefix.numbers[0].tolist(), self.limits
        write = partial(beam_search, question=question, search=settings, limits=limits)
        found = self.model.written(memory, settings.beam * limits.most_tokens, write)
        return [Written(self.tokenizer.decode(row), chance) for row, chance in found]

    @property
    def limits(self) -> Limits:
        return Limits(self.tokenizer.end, int(self.most_tokens))
