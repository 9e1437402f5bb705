"""One beam search over the weighted mean of several models' predictions, and those weights."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import chain, islice

import torch
from torch import Tensor

from captionbench.captioning.members import shares_of
from captionbench.core.errors import UserError
from captionbench.core.memory import in_parts_that_fit
from captionbench.core.progress import progress_bar
from captionbench.datasets.words import split_words
from captionbench.decoders.base import Decoder, Memory, State, Step
from captionbench.decoders.model import HYPOTHESES_PER_BATCH, CaptionModel
from captionbench.decoders.packing import Rows
from captionbench.decoders.search import search_from
from captionbench.decoders.settings import CaptionSettings
from captionbench.features.streaming import Features
from captionbench.scoring.cider import CiderD

SAME_WORDS = "An ensemble takes models of the same training captions and `data` settings."
MOST_PICKS = 5
Shares = tuple[float, ...]


class Ensemble:
    """The models must be on one device. Without `weights`, they count equally."""

    def __init__(
        self, models: Sequence[CaptionModel], weights: Sequence[float] | None = None
    ) -> None:
        if any(model.vocabulary != models[0].vocabulary for model in models):
            raise UserError(f"The models have different vocabularies. {SAME_WORDS}")
        self.models = models
        listed = [1.0] * len(models) if weights is None else weights
        self.weights = shares_of(listed, len(models), "The ensemble")

    @torch.no_grad()
    def caption(
        self,
        features: Sequence[Features],
        settings: CaptionSettings | None = None,
        on_progress: Callable[[int], object] = lambda count: None,
    ) -> list[str]:
        """`features` has each model's own, of the same images."""
        settings, vocabulary = settings or CaptionSettings(), self.models[0].vocabulary
        used = [place for place, weight in enumerate(self.weights) if weight]
        if len(used) == 1:
            return self.models[used[0]].caption(features[used[0]], settings, on_progress)
        decoders = [self.models[place].decoder.eval() for place in used]
        mixture = _Mixture(decoders, [self.weights[place] for place in used])
        device, captions = decoders[0].output.weight.device, []

        def search(*batch: Tensor) -> list[list[int]]:
            return search_from(
                mixture,
                [d.remember(own.to(device)) for d, own in zip(decoders, batch, strict=True)],
                torch.arange(len(batch[0]), device=device),
                vocabulary.max_words,
                settings.beam,
                settings.length_penalty,
                settings.block_repeats,
            )

        size = max(1, HYPOTHESES_PER_BATCH // settings.beam)
        batches = zip(*(features[place].split(size) for place in used), strict=True)
        for found in in_parts_that_fit(search, batches, settings.size_setting):
            captions += [vocabulary.decode(words) for words in found]
            on_progress(len(found))
        return captions


class _Mixture:
    """Its state is the decoders' states, one after the other."""

    def __init__(self, decoders: Sequence[Decoder], weights: Sequence[float]) -> None:
        self._decoders, self._weights = decoders, weights
        self._state_sizes: list[int] = []

    def start(self, memory: Sequence[Memory], rows: Rows) -> State:
        states = [d.start(own, rows) for d, own in zip(self._decoders, memory, strict=True)]
        self._state_sizes = list(map(len, states))
        return tuple(chain(*states))

    def step(self, memory: Sequence[Memory], rows: Rows, state: State, words: Tensor) -> Step:
        parts = iter(state)
        steps = [
            decoder.step(own, rows, tuple(islice(parts, size)), words)
            for decoder, own, size in zip(self._decoders, memory, self._state_sizes, strict=True)
        ]
        self._state_sizes = [len(step.state) for step in steps]
        mean = torch.zeros_like(steps[0].logits, dtype=torch.float32)
        for step, weight in zip(steps, self._weights, strict=True):
            mean.add_(step.logits.float().softmax(dim=1), alpha=weight)
        return Step(mean.log_(), tuple(chain(*(step.state for step in steps))))


def fit_weights(
    models: Sequence[CaptionModel],
    features: Sequence[Features],
    references: Mapping[str, Sequence[str]],
    search: CaptionSettings | None = None,
    label: str = "ensemble",
) -> Shares:
    """For the best CIDEr on these images, which should be the validation split's."""
    split = partial(split_words, tokenizer=models[0].vocabulary.tokenizer)
    cider = CiderD([list(map(split, texts)) for texts in references.values()])
    with progress_bar(f"fit {label}", MOST_PICKS * len(models), "trial") as bar:

        @cache
        def score(shares: Shares) -> float:
            found = Ensemble(models, shares).caption(features, search)
            return cider.score(list(map(split, found)))

        return forward_selection(len(models), score, bar.update)


def forward_selection(
    members: int, score: Callable[[Shares], float], on_trial: Callable[[], object] = lambda: None
) -> Shares:
    """Pick the member that helps most, again and again. A member's share is that of its picks.

    The best of all the rounds is kept, so it scores no less than the best member alone.
    """
    picks, rounds = [0] * members, []
    for total in range(1, MOST_PICKS + 1):
        trials = []
        for member in range(members):
            shares = tuple((count + (n == member)) / total for n, count in enumerate(picks))
            trials.append((score(shares), shares))
            on_trial()
        best = max(range(members), key=lambda member: trials[member][0])
        picks[best] += 1
        rounds.append(trials[best])
    return max(rounds, key=lambda trial: trial[0])[1]
