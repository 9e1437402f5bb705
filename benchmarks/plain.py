"""The same models as one would first write them: fp32, eager, padded, and a loop over time.

Each has `start(features)` and `step(state, words)`, and every tensor has a row for each caption.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from captionbench.datasets.vocabulary import END, PAD, START
from captionbench.decoders.base import DecoderConfig

State = tuple[Tensor, ...]
CAPTIONS_PER_BATCH, STEPS = 160, 17


class Plain(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.vocabulary_size, config.hidden_size)
        self.output = nn.Sequential(
            nn.Dropout(config.dropout), nn.Linear(config.hidden_size, config.vocabulary_size)
        )


class PlainNic(Plain):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        self.initial = nn.Linear(config.feature_width, 2 * config.hidden_size)
        self.cell = nn.LSTMCell(config.hidden_size, config.hidden_size)

    def start(self, features: Tensor) -> State:
        return self.initial(features).tanh().chunk(2, dim=1)

    def step(self, state: State, words: Tensor) -> tuple[Tensor, State]:
        h, c = self.cell(self.embedding(words), state)
        return self.output(h), (h, c)


class PlainAttention(Plain):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        size = config.hidden_size
        self.project = nn.Linear(config.feature_width, size)
        self.initial = nn.Linear(size, 2 * size)
        self.key, self.query = nn.Linear(size, size // 4), nn.Linear(size, size // 4, bias=False)
        self.score, self.gate = nn.Linear(size // 4, 1, bias=False), nn.Linear(size, 1)
        self.cell = nn.LSTMCell(2 * size, size)

    def start(self, features: Tensor) -> State:
        regions = self.project(features)
        return *self.initial(regions.mean(dim=1)).tanh().chunk(2, dim=1), regions, self.key(regions)

    def step(self, state: State, words: Tensor) -> tuple[Tensor, State]:
        h, c, regions, keys = state
        weights = self.score(torch.tanh(keys + self.query(h)[:, None])).softmax(dim=1)
        context = self.gate(h).sigmoid() * (weights.mT @ regions)[:, 0]
        h, c = self.cell(torch.cat([self.embedding(words), context], dim=1), (h, c))
        return self.output(h), (h, c, regions, keys)


class PlainCnnlRnn(Plain):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        size, self.window = config.hidden_size, config.window
        self.project = nn.Sequential(nn.Linear(config.feature_width, size), nn.Linear(size, size))
        layers = [part for k in config.kernels for part in (nn.Conv1d(size, size, k), nn.ReLU())]
        positions = config.window - sum(kernel - 1 for kernel in config.kernels)
        self.cnn = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(positions * size, size), nn.ReLU()
        )
        self.value, self.gate, self.fuse = (nn.Linear(size, size) for _ in range(3))
        self.cell = nn.RNNCell(2 * size, size)

    def start(self, features: Tensor) -> State:
        image = self.project(features)
        return torch.zeros_like(image), image.new_zeros(*image.shape, self.window), image

    def step(self, state: State, words: Tensor) -> tuple[Tensor, State]:
        h, window, image = state
        word = self.embedding(words)
        window = torch.cat([word[..., None], window[..., :-1]], dim=2)
        y = self.cnn(window)
        y = torch.lerp(y, self.value(y).relu(), self.gate(y).sigmoid())
        fused = 1.7159 * torch.tanh(2 / 3 * (self.fuse(y) + image))
        h = self.cell(torch.cat([fused, word], dim=1), h)
        return self.output(h), (h, window, image)


MODELS: dict[str, Any] = {"nic": PlainNic, "attention": PlainAttention, "cnnl_rnn": PlainCnnlRnn}


def padded(captions: list[list[int]]) -> Tensor:
    """(captions, 1 + STEPS): the start mark, then the targets, cut or filled."""
    return torch.tensor([[START, *caption, *[PAD] * STEPS][: STEPS + 1] for caption in captions])


def update(model: Any, optimiser: torch.optim.Optimizer, features: Tensor, words: Tensor) -> None:
    state, logits = model.start(features), []
    for time in range(STEPS):
        step_logits, state = model.step(state, words[:, time])
        logits.append(step_logits)
    loss = F.cross_entropy(torch.cat(logits), words[:, 1:].T.flatten(), ignore_index=PAD)
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimiser.step()


@torch.no_grad()
def beam_search(model: Any, features: Tensor, beam: int) -> list[int]:
    """One image, whose beam narrows as its hypotheses end."""
    state, scores = model.start(features[None]), features.new_zeros(1)
    words = torch.full((1, 1), START, device=features.device)
    ended: list[tuple[float, list[int]]] = []
    for time in range(STEPS):
        logits, state = model.step(state, words[:, -1])
        scores, best = (
            (scores[:, None] + logits.log_softmax(dim=1)).flatten().topk(beam - len(ended))
        )
        parents, new_words = best // logits.shape[1], best % logits.shape[1]
        words = torch.cat([words[parents], new_words[:, None]], dim=1)
        over = (new_words == END) | (time == STEPS - 1)
        ended += zip(scores[over].tolist(), words[over].tolist(), strict=True)
        if len(ended) == beam:
            break
        words, scores = words[~over], scores[~over]
        state = tuple(part[parents[~over]] for part in state)
    return max(ended)[1]
