"""One beam search over the weighted mean of several models' predictions, and those weights."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from torch import Tensor

from captionbench.captioning.members import shares_of
from captionbench.core.errors import UserError
from captionbench.core.progress import progress_bar
from captionbench.datasets.words import split_words
from captionbench.decoders.contract import Written
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.settings import CaptionSettings
from captionbench.features.streaming import Features
from captionbench.scoring.cider import CiderD

MOST_PICKS = 5
Shares = tuple[float, ...]


class Ensemble:
    """The models must be on one device. Without `weights`, they count equally."""

    def __init__(
        self, models: Sequence[CaptionModel], weights: Sequence[float] | None = None
    ) -> None:
        if len(models) > 1:
            check_members([(f"model {n}", model) for n, model in enumerate(models, 1)])
        self.models = models
        listed = [1.0] * len(models) if weights is None else weights
        self.weights = shares_of(listed, len(models), "The ensemble")

    @property
    def leader(self) -> int:
        """The place of the model with the greatest weight, whose style and confidence count."""
        return self.weights.index(max(self.weights))

    def write(
        self,
        features: Sequence[Features],
        settings: CaptionSettings | None = None,
        on_progress: Callable[[int], object] = lambda count: None,
    ) -> list[Written]:
        """`features` has each model's own, of the same images."""
        used = [place for place, weight in enumerate(self.weights) if weight]
        if len(used) == 1:
            return self.models[used[0]].write(features[used[0]], settings, on_progress)
        decoders = [self.models[place].decoder.eval() for place in used]
        shares, device = [self.weights[place] for place in used], self.models[0].device

        def search(batch: Sequence[Tensor], settings: CaptionSettings) -> list[Written]:
            memories = [d.remember(own.to(device)) for d, own in zip(decoders, batch, strict=True)]
            return decoders[0].search_together(decoders, memories, shares, settings)

        own = [features[place] for place in used]
        return self.models[self.leader].write_in_batches(search, own, settings, on_progress)


def check_members(members: Sequence[tuple[str, CaptionModel]]) -> None:
    """That these models can write together. Each comes with what to call it."""
    first_label, first = members[0]
    for label, model in members:
        if not model.decoder.joins_ensembles:
            raise UserError(
                f"The decoder '{model.name}' of {label} searches in its own way, so it cannot be "
                "in an ensemble. Leave it out, or use it alone."
            )
        if model.decoder.tokenizer != first.decoder.tokenizer:
            raise UserError(
                f"The models have different vocabularies: {label} has another vocabulary than "
                f"{first_label}. An ensemble takes models of the same training captions and `data` "
                "settings."
            )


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
            found = Ensemble(models, shares).write(features, search)
            return cider.score([split(one.text) for one in found])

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
