"""An ensemble's weights, by forward selection with replacement (Caruana et al., 2004)."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from captionbench.datasets.words import split_words
from captionbench.ensembles.ensemble import Ensemble
from captionbench.features.streaming import Features
from captionbench.model import CaptionModel
from captionbench.progress import progress_bar
from captionbench.search_settings import CaptionSettings
from captionbench.training.cider import CiderD

MOST_PICKS = 5
Shares = tuple[float, ...]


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
