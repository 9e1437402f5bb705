"""Beam search over the decoders' one-step interface, for many images at once.

Shapes: N images still being searched, K beam, V vocabulary.
"""

from typing import Any, Protocol

import torch
from torch import Tensor

from captionbench.datasets.vocabulary import END, PAD, START, UNK
from captionbench.decoders.base import Decoder, State, Step
from captionbench.decoders.kernels.products import time_loop
from captionbench.decoders.packing import Rows

IMPOSSIBLE = -torch.inf
# Dropping the finished images makes the host wait for a GPU, so there it is seldom done.
STEPS_BETWEEN_DROPS = {"cpu": 1, "other": 6}


class Writer(Protocol):
    """A decoder, or an ensemble of them."""

    def start(self, memory: Any, rows: Rows) -> State: ...

    def step(self, memory: Any, rows: Rows, state: State, words: Tensor) -> Step: ...


def steps_between_drops(device: torch.device) -> int:
    return STEPS_BETWEEN_DROPS.get(device.type, STEPS_BETWEEN_DROPS["other"])


@torch.no_grad()
def beam_search(
    decoder: Decoder,
    features: Tensor,
    max_words: int,
    beam: int = 3,
    length_penalty: float = 0.0,
    block_repeats: int = 0,
) -> list[list[int]]:
    """For each image, from 1 to `max_words` known words.

    A hypothesis scores log probability / length ** `length_penalty`, the end mark counting towards
    both. An image's search stops once `beam` hypotheses have ended and no other is ahead of the
    best of them, or sooner if no other could overtake it. With `block_repeats`, no run of that
    many words occurs twice.
    """
    memory, images = decoder.remember(features), torch.arange(len(features), device=features.device)
    return search_from(decoder, memory, images, max_words, beam, length_penalty, block_repeats)


@torch.no_grad()
@time_loop()
def search_from(
    writer: Writer,
    memory: object,
    images: Tensor,
    max_words: int,
    beam: int,
    length_penalty: float,
    block_repeats: int,
) -> list[list[int]]:
    """`beam_search`, once the writer has remembered `images`, which count up from 0."""
    device = images.device
    best_words = torch.full((len(images), max_words + 1), PAD, device=device)
    best_scores = torch.full((len(images),), IMPOSSIBLE, device=device)
    ended_counts = torch.zeros_like(images)

    # Each image starts with one hypothesis, and has up to K after the first word.
    state = writer.start(memory, _rows(images, 1))
    words = torch.full((len(images), 1, 1), START, device=device)  # (N, K, words so far)
    log_probs = torch.zeros(len(images), 1, device=device)  # (N, K)
    for length in range(1, max_words + 2):
        width = log_probs.shape[1]
        step = writer.step(memory, _rows(images, width), state, words[:, :, -1].flatten())
        next_word = _allowed(step.logits.float().log_softmax(dim=1), length, max_words)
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
        if length % steps_between_drops(device) == 0:
            going_on = unfinished.nonzero()[:, 0]
            if not len(going_on):
                break
            images, words, log_probs = images[going_on], words[going_on], log_probs[going_on]
            parent_rows = parent_rows[going_on]
        state = tuple(part.index_select(0, parent_rows.flatten()) for part in step.state)
    return [row[: row.index(END)] for row in best_words.tolist()]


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
