"""Beam search and sampling that stop work on a photo once it is done, as `generate` does not.

The search is that of transformers with `early_stopping`, so that an export writes what was scored.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from captionbench.decoders.pretrained.writing import Writing
from captionbench.decoders.search import Hypothesis, draw
from captionbench.decoders.settings import CaptionSettings

# Of the self-critical phase. At 1, most samples are far worse than what a search finds, and the
# phase spends its updates on those.
TEMPERATURE = 0.5


class Limits(NamedTuple):
    end: int  # the token that ends a caption
    most_tokens: int

    def is_over(self, caption: list[int]) -> bool:
        return caption[-1] == self.end or len(caption) == self.most_tokens


def generation_settings(search: CaptionSettings, limits: Limits) -> dict[str, Any]:
    """Those with which transformers' `generate` finds what `beam_search` does."""
    beams = {"length_penalty": search.length_penalty, "early_stopping": True}
    return {
        "do_sample": False,
        "num_beams": search.beam,
        **(beams if search.beam > 1 else {}),
        "no_repeat_ngram_size": search.blocked,
        "min_new_tokens": 1,
        "max_new_tokens": limits.most_tokens,
        "eos_token_id": limits.end,
        "pad_token_id": limits.end,
    }


def beam_search(
    writing: Writing, question: list[int], search: CaptionSettings, limits: Limits
) -> list[Hypothesis]:
    """Each photo's best caption. A photo is done once `beam` captions have ended."""
    beam, device = search.beam, writing.logits.device
    ended: list[list[Hypothesis]] = [[] for _ in writing.logits]
    rows: dict[int, list[list[int]]] = {photo: [[]] for photo in range(len(ended))}
    sums = torch.zeros(len(rows), 1, device=device)
    while rows:
        chances = writing.logits.log_softmax(dim=-1, dtype=torch.float32)
        _rule_out(chances, list(rows.values()), question, search.blocked, limits.end)
        # Twice the beam, so that enough are left even if each row ends.
        totals = chances.add_(sums[..., None]).flatten(1)
        best = totals.topk(min(2 * beam, totals.shape[1]))
        going_on = {}
        for place, found in enumerate(zip(rows, *(part.tolist() for part in best), strict=True)):
            photo, open_rows = found[0], []
            for rank, (total, choice) in enumerate(zip(*found[1:], strict=True)):
                parent, token = divmod(choice, chances.shape[-1])
                caption = [*rows[photo][parent], token]
                if not limits.is_over(caption):
                    open_rows.append(_Row(parent, caption, total))
                elif rank < beam:
                    ended[photo].append(Hypothesis(caption, total))
            if open_rows and len(ended[photo]) < beam:
                going_on[place] = photo, open_rows[:beam]
        rows = {photo: [row.caption for row in own] for photo, own in going_on.values()}
        if rows:
            kept = [own for _, own in going_on.values()]
            sums = torch.tensor([[row.total for row in own] for own in kept], device=device)
            parents = [[row.parent for row in own] for own in kept]
            writing.go_on(list(going_on), parents, [[c[-1] for c in own] for own in rows.values()])
    return [
        max(own, key=lambda one: one.log_probability / len(one.words) ** search.length_penalty)
        for own in ended
    ]


def sample(writing: Writing, per_photo: int, limits: Limits, greedy: bool) -> list[list[list[int]]]:
    """`per_photo` captions for each photo, from the model's distribution at `TEMPERATURE`."""
    written: list[list[list[int]]] = [[[] for _ in range(per_photo)] for _ in writing.logits]
    photos = written
    while photos:
        rows = writing.logits.shape[1]
        logits = writing.logits.expand(-1, per_photo, -1).flatten(0, 1).float() / TEMPERATURE
        tokens = (logits.argmax(dim=1) if greedy else draw(logits)).view(-1, per_photo).tolist()
        for own, drawn in zip(photos, tokens, strict=True):
            for caption, token in zip(own, drawn, strict=True):
                if not (caption and limits.is_over(caption)):
                    caption.append(token)
        kept = [n for n, own in enumerate(photos) if not all(map(limits.is_over, own))]
        if photos := [photos[n] for n in kept]:
            parents = [row % rows for row in range(per_photo)]
            writing.go_on(kept, [parents] * len(kept), [tokens[n] for n in kept])
    return written


class _Row(NamedTuple):
    parent: int
    caption: list[int]
    total: float  # of its tokens' log probabilities


def _rule_out(
    chances: Tensor, rows: list[list[list[int]]], question: list[int], block: int, end: int
) -> None:
    """An empty caption, and a run of `block` tokens that the question or the caption has."""
    if not rows[0][0]:
        chances[..., end] = -torch.inf
    if block:
        so_far = [question + caption for own in rows for caption in own]
        tokens, flat = torch.tensor(so_far, device=chances.device), chances.flatten(0, 1)
        if tokens.shape[1] >= block:
            runs = tokens.unfold(1, block, 1)
            last = tokens[:, None, tokens.shape[1] - block + 1 :]
            row, run = (runs[..., :-1] == last).all(dim=2).nonzero().T
            flat[row, runs[row, run, -1]] = -torch.inf
