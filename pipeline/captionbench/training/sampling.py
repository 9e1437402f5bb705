"""Captions drawn from a decoder's own distribution.

Shapes: N images, B rows still being written, V vocabulary.
"""

import torch
from torch import Tensor

from captionbench.datasets.vocabulary import END, PAD, START, UNK
from captionbench.decoders.base import Decoder, Memory
from captionbench.decoders.kernels.products import time_loop
from captionbench.decoders.packing import Rows
from captionbench.decoders.search import steps_between_drops


@torch.no_grad()
def sample_captions(
    decoder: Decoder, memory: Memory, per_image: int, max_words: int, greedy: bool = False
) -> list[list[list[int]]]:
    """`per_image` for each image, with their end marks. One that runs past the limit has none."""
    device, total = memory[0].device, len(memory[0]) * per_image
    rows = Rows(torch.arange(total, device=device), per_image)
    written = torch.full((total, max_words + 1), END, device=device)
    words = torch.full_like(rows.slots, START)
    state = decoder.start(memory, rows)
    with time_loop():
        for place in range(max_words + 1):
            logits, state, _ = decoder.step(memory, rows, state, words)
            logits = writable(logits)
            chosen = logits.argmax(dim=1) if greedy else _draw(logits)
            written[rows.slots, place] = words = chosen.masked_fill_(words == END, END)
            if (place + 1) % steps_between_drops(device) == 0:
                going_on = (words != END).nonzero()[:, 0]
                if not len(going_on):
                    break
                rows, words = Rows(rows.slots[going_on], per_image), words[going_on]
                state = tuple(part.index_select(0, going_on) for part in state)
    captions = [row[: row.index(END) + 1] if END in row else row for row in written.tolist()]
    return [captions[start : start + per_image] for start in range(0, total, per_image)]


def writable(logits: Tensor) -> Tensor:
    """(B, V) in full precision, without the special words that search never writes either."""
    ruled_out = logits.new_zeros(logits.shape[1], dtype=torch.float32)
    for word in (PAD, START, UNK):
        ruled_out[word].fill_(-torch.inf)
    return logits + ruled_out


def _draw(logits: Tensor) -> Tensor:
    """One random number a row. `multinomial` draws one a word, which takes a CPU longer."""
    totals = logits.softmax(dim=1).cumsum_(dim=1)
    # In (0, total], so that a word without a chance is never drawn.
    points = (1 - torch.rand_like(totals[:, :1])) * totals[:, -1:]
    return torch.searchsorted(totals, points)[:, 0].clamp_(max=logits.shape[1] - 1)
