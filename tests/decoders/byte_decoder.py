"""A plug-in that is no `cb.Decoder`: it spells in bytes, on a frozen table that it does not store.

It stands for a pretrained language model with an adapter. The table's file is the base.
"""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils.rnn import pad_sequence

import captionbench as cb
from captionbench.decoders.contract import AbstractDecoder, Sampled, SummedLoss, Written

MARK, NOTHING, LONGEST = 256, -100, 20  # One mark both starts and ends a caption.


@dataclass(frozen=True)
class Bytes:
    def __len__(self):
        return MARK + 1

    def encode(self, caption):
        return [*caption.encode(), MARK]

    def decode(self, numbers):
        return bytes(n for n in numbers if n != MARK).decode(errors="replace")


@cb.register_decoder("bytes")
class ByteDecoder(AbstractDecoder):
    reads = "pooled"
    least_auto_epochs = 20
    least_auto_updates = 1
    auto_captions_per_batch = 3

    @dataclass(frozen=True)
    class Settings:
        table: str = ""

    def __init__(self, config):
        super().__init__(config)
        self.tokenizer = Bytes()
        self.table = nn.Embedding.from_pretrained(load_file(self.settings.table)["table"])
        width, size = self.table.embedding_dim, config.hidden_size
        self.project = nn.Linear(config.feature_width, width)
        self.gru = nn.GRU(width, size, batch_first=True)
        self.head = nn.Linear(size, len(self.tokenizer))

    @classmethod
    def base_identity(cls, own):
        return f"table sha256:{sha256(Path(own['table']).read_bytes()).hexdigest()[:12]}"

    @classmethod
    def untrained(cls, config, vocabulary, feature_record):
        if cls.base_identity(config.own) != config.base:
            raise cb.UserError(f"{config.own['table']} is not the {config.base}.")
        return cls(config)

    def stored_state(self):
        return {name: value for name, value in self.state_dict().items() if name != "table.weight"}

    def remember(self, features):
        return self.project(features.float() / 10).tanh()

    def caption_loss(self, memory, captions, smoothing):
        return SummedLoss(self._surprise(memory, captions, smoothing).sum())

    def sample_log_probabilities(self, memory, samples):
        return -self._surprise(memory, samples, 0.0).view(len(samples), -1)

    def sample_captions(self, memory, per_photo, greedy=False):
        rows, _ = self._generate(memory.repeat_interleave(per_photo, dim=0), greedy)
        drawn = [Sampled(self.tokenizer.decode(row), row, row[-1] == MARK) for row in rows]
        return [drawn[start : start + per_photo] for start in range(0, len(drawn), per_photo)]

    def search_captions(self, memory, settings):
        found = zip(*self._generate(memory, greedy=True), strict=True)
        return [Written(self.tokenizer.decode(row), total) for row, total in found]

    def _logits(self, photos, inputs, state=None):
        hidden, state = self.gru(self.table(inputs) + photos[:, None], state)
        return self.head(hidden), state

    def _surprise(self, memory, captions, smoothing):
        photos = memory[[place for place, own in enumerate(captions) for _ in own]]
        rows = [torch.tensor(caption) for own in captions for caption in own]
        targets = pad_sequence(rows, batch_first=True, padding_value=NOTHING)
        logits, _ = self._logits(photos, F.pad(targets[:, :-1].clamp(min=0), (1, 0), value=MARK))
        each = F.cross_entropy(logits.mT, targets, reduction="none", label_smoothing=smoothing)
        return each.sum(dim=1)

    def _generate(self, photos, greedy):
        written, state = torch.full((len(photos), 1), MARK), None
        totals, going_on = torch.zeros(len(photos)), torch.ones(len(photos), dtype=torch.bool)
        while going_on.any() and written.shape[1] <= LONGEST:
            logits, state = self._logits(photos, written[:, -1:], state)
            chances = logits[:, 0].softmax(dim=1)
            chosen = chances.argmax(dim=1, keepdim=True) if greedy else chances.multinomial(1)
            totals += going_on * chances.gather(1, chosen)[:, 0].log()
            going_on &= chosen[:, 0] != MARK
            written = torch.cat([written, chosen], dim=1)
        rows = [
            row[: row.index(MARK) + 1] if MARK in row else row for row in written[:, 1:].tolist()
        ]
        return rows, totals.tolist()
