"""Beam search and sampling, one word at a time, for many images at once.

Shapes: N images still being searched, K beam, V vocabulary.
"""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from captionbench.datasets.vocabulary import END, PAD, START, UNK
from captionbench.decoders.kernels.products import time_loop
from captionbench.decoders.packing import Rows
from captionbench.decoders.settings import CaptionSettings

IMPOSSIBLE = -torch.inf
# Dropping the finished images makes the host wait for a GPU, so there it is seldom done.
STEPS_BETWEEN_DROPS = {"cpu": 1, "other": 6}


_State = tuple[Tensor, ...]
_Step = tuple[Tensor, _State, Tensor | None]


class Writer(Protocol):
    """A `Decoder`, or a `Mixture` of them."""

    def start(self, memory: Any, rows: Rows) -> _State: ...

    def step(self, memory: Any, rows: Rows, state: _State, words: Tensor) -> _Step: ...


class Mixture:
    """The weighted mean of several writers' predictions.

    Its memory lists theirs, and its state is theirs, one after the other.
    """

    def __init__(self, writers: Sequence[Writer], weights: Sequence[float]) -> None:
        self._writers, self._weights = writers, weights
        self._state_sizes: list[int] = []

    def start(self, memory: Sequence[Any], rows: Rows) -> _State:
        states = [one.start(own, rows) for one, own in zip(self._writers, memory, strict=True)]
        self._state_sizes = list(map(len, states))
        return tuple(chain(*states))

    def step(self, memory: Sequence[Any], rows: Rows, state: _State, words: Tensor) -> _Step:
        parts = iter(state)
        steps = (
            writer.step(own, rows, tuple(islice(parts, size)), words)
            for writer, own, size in zip(self._writers, memory, self._state_sizes, strict=True)
        )
        logits, states, _ = zip(*steps, strict=True)
        self._state_sizes = list(map(len, states))
        mean = torch.zeros_like(logits[0], dtype=torch.float32)
        for own, weight in zip(logits, self._weights, strict=True):
            mean.add_(own.float().softmax(dim=1), alpha=weight)
        return mean.log_(), tuple(chain(*states)), None


class Hypothesis(NamedTuple):
    words: list[int]
    log_probability: float  # with that of the end mark


@torch.no_grad()
@time_loop()
def beam_search(
    writer: Writer, memory: object, images: Tensor, max_words: int, settings: CaptionSettings
) -> list[Hypothesis]:
    """From 1 to `max_words` known words for each of `images`, which count up from 0.

    A hypothesis scores log probability / length ** `length_penalty`, the end mark counting towards
    both. An image's search stops once `beam` hypotheses have ended and no other is ahead of the
    best of them, or sooner if no other could overtake it. With `block_repeats`, no run of that
    many words occurs twice.
    """
    device, beam = images.device, settings.beam
    length_penalty, block_repeats = settings.length_penalty, settings.blocked
    best_words = torch.full((len(images), max_words + 1), PAD, device=device)
    best_scores = torch.full((len(images),), IMPOSSIBLE, device=device)
    ended_counts = torch.zeros_like(images)

    # Each image starts with one hypothesis, and has up to K after the first word.
    state = writer.start(memory, _rows(images, 1))
    words = torch.full((len(images), 1, 1), START, device=device)  # (N, K, words so far)
    log_probs = torch.zeros(len(images), 1, device=device)  # (N, K)
    for length in range(1, max_words + 2):
        width = log_probs.shape[1]
        logits, state, _ = writer.step(
            memory, _rows(images, width), state, words[:, :, -1].flatten()
        )
        next_word = _allowed(logits.float().log_softmax(dim=1), length, max_words)
        if 0 < block_repeats < length:
            _block_repeats(next_word, words.flatten(0, 1)[:, 1:], block_repeats)
        candidates = (log_probs.reshape(-1, 1) + next_word).view(len(images), -1)  # (N, K × V)
        log_probs, chosen = candidates.topk(min(beam, candidates.shape[1]), dim=1)
        parents, new_words = chosen // next_word.shape[1], chosen % next_word.shape[1]
        words = torch.cat([words.take_along_dim(parents[..., None], 1), new_words[..., None]], 2)

        ended = (new_words == END) & (log_probs > IMPOSSIBLE)
        scores, winners = (log_probs / length**length_penalty).where(ended, IMPOSSIBLE).max(dim=1)
        improved = scores > best_scores[images]
        winning = words.take_along_dim(winners[:, None, None], 1)[:, 0, 1:]
        best_words[images, :length] = winning.where(improved[:, None], best_words[images, :length])
        best_scores[images] = scores.where(improved, best_scores[images])
        ended_counts[images] += ended.sum(dim=1)
        log_probs = log_probs.masked_fill(ended, IMPOSSIBLE)

        horizon = torch.where(ended_counts[images] < beam, max_words + 1, length)
        prospect = log_probs.amax(dim=1) / horizon**length_penalty
        unfinished = prospect > best_scores[images]
        log_probs = log_probs.where(unfinished[:, None], IMPOSSIBLE)
        parent_rows = torch.arange(len(images), device=device)[:, None] * width + parents
        if length % _steps_between_drops(device) == 0:
            going_on = unfinished.nonzero()[:, 0]
            if not len(going_on):
                break
            images, words, log_probs = images[going_on], words[going_on], log_probs[going_on]
            parent_rows = parent_rows[going_on]
        state = tuple(part.index_select(0, parent_rows.flatten()) for part in state)

    found = []
    # As one tensor, so that the host waits once. A float holds any word's number exactly.
    for score, *row in torch.cat([best_scores[:, None], best_words], dim=1).tolist():
        count = row.index(END)
        found.append(Hypothesis(list(map(int, row[:count])), score * (count + 1) ** length_penalty))
    return found


@torch.no_grad()
def sample_words(
    writer: Writer, memory: Sequence[Tensor], per_image: int, max_words: int, greedy: bool = False
) -> list[list[list[int]]]:
    """`per_image` for each image, with their end marks. One that runs past the limit has none."""
    device, total = memory[0].device, len(memory[0]) * per_image
    rows = Rows(torch.arange(total, device=device), per_image)
    written = torch.full((total, max_words + 1), END, device=device)
    words = torch.full_like(rows.slots, START)
    state = writer.start(memory, rows)
    with time_loop():
        for place in range(max_words + 1):
            logits, state, _ = writer.step(memory, rows, state, words)
            logits = writable(logits)
            chosen = logits.argmax(dim=1) if greedy else draw(logits)
            written[rows.slots, place] = words = chosen.masked_fill_(words == END, END)
            if (place + 1) % _steps_between_drops(device) == 0:
                going_on = (words != END).nonzero()[:, 0]
                if not len(going_on):
                    break
                rows, words = Rows(rows.slots[going_on], per_image), words[going_on]
                state = tuple(part.index_select(0, going_on) for part in state)
    captions = [row[: row.index(END) + 1] if END in row else row for row in written.tolist()]
    return [captions[start : start + per_image] for start in range(0, total, per_image)]


def writable(logits: Tensor) -> Tensor:
    """(rows, V) in full precision, without the special words that search never writes either."""
    ruled_out = logits.new_zeros(logits.shape[1], dtype=torch.float32)
    for word in (PAD, START, UNK):
        ruled_out[word].fill_(-torch.inf)
    return logits + ruled_out


def draw(logits: Tensor) -> Tensor:
    """One random number a row. `multinomial` draws one a word, which takes a CPU longer."""
    totals = logits.softmax(dim=1).cumsum_(dim=1)
    # In (0, total], so that a word without a chance is never drawn.
    points = (1 - torch.rand_like(totals[:, :1])) * totals[:, -1:]
    return torch.searchsorted(totals, points)[:, 0].clamp_(max=logits.shape[1] - 1)


def _steps_between_drops(device: torch.device) -> int:
    return STEPS_BETWEEN_DROPS.get(device.type, STEPS_BETWEEN_DROPS["other"])


def _rows(images: Tensor, width: int) -> Rows:
    places = torch.arange(width, device=images.device)
    return Rows((images[:, None] * width + places).flatten(), width)


def _block_repeats(log_probs: Tensor, words: Tensor, size: int) -> None:
    """Rule out each word that has already followed the last `size` - 1 words."""
    runs = words.unfold(1, size, 1)  # (N × K, runs, size)
    begins_alike = (runs[..., :-1] == runs[:, -1:, 1:]).all(dim=2)
    log_probs.scatter_(1, runs[..., -1].where(begins_alike, PAD), IMPOSSIBLE)


def _allowed(log_probs: Tensor, length: int, max_words: int) -> Tensor:
    """Rule out special words, an empty caption, and anything but the end once the limit is met."""
    # With a floor under every allowed word, even a broken model's search ends with a caption.
    log_probs = log_probs.nan_to_num_(nan=-1e9, neginf=-1e9).clamp_(min=-1e9)
    if length > max_words:
        log_probs[:, :END].fill_(IMPOSSIBLE)
        log_probs[:, END + 1 :].fill_(IMPOSSIBLE)
    else:
        for word in (PAD, START, UNK, END) if length == 1 else (PAD, START, UNK):
            log_probs[:, word].fill_(IMPOSSIBLE)
    return log_probs
