"""Other scores of an encoder that need no training, to set beside ours.

Each takes the photos' mean regions (N, D) and a `Sample`. Higher is better.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from captionbench.choosing.predictability import ridge_fit, unit_rows, word_targets
from captionbench.scoring.cider import CiderD

TEXT_MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "openai-community/gpt2",
)
COMPONENTS = 64  # With as many as there are photos, least squares would fit any captions.


@dataclass(frozen=True)
class Sample:
    """Each photo's captions, as texts and as words."""

    texts: Sequence[Sequence[str]]
    words: Sequence[Sequence[Sequence[str]]]

    @cached_property
    def targets(self) -> np.ndarray:
        return word_targets([[word for one in own for word in one] for own in self.words])

    @cached_property
    def embeddings(self) -> np.ndarray:
        """(models, N, components), of each photo's first caption."""
        found = (np.stack([_embedding(m, own[0]) for own in self.texts]) for m in TEXT_MODELS)
        return np.stack([unit_rows(_components(one, COMPONENTS)) for one in found])


def linear_ridge(features: np.ndarray, sample: Sample) -> float:
    """Our regression, with a linear kernel of the standardised mean region."""
    inputs = _standardised(features)
    return ridge_fit(inputs @ inputs.T, sample.targets).score


def logme(features: np.ndarray, sample: Sample) -> float:
    """The log evidence of a Bayesian linear model, by word (You et al., 2021)."""
    vectors, values, _ = np.linalg.svd(_standardised(features), full_matrices=False)
    targets, spectrum = sample.targets - sample.targets.mean(axis=0), values[:, None] ** 2
    count, squares = len(targets), (vectors.T @ targets) ** 2
    outside = np.maximum(0, (targets**2).sum(axis=0) - squares.sum(axis=0))
    evidence = []
    # For a given ratio of the two precisions, the best noise has a closed form.
    for ratio in np.logspace(-4, 4, 49):
        spread = 1 + spectrum / ratio
        noise = ((squares / spread).sum(axis=0) + outside) / count
        evidence.append(-0.5 * (np.log(2 * np.pi * np.e * noise) + np.log(spread).sum() / count))
    return float(np.max(evidence, axis=0).mean())


def emms(features: np.ndarray, sample: Sample) -> float:
    """Least squares on the best mixture of several text embeddings (Meng et al., 2023)."""
    from scipy.optimize import minimize

    basis = np.linalg.qr(_components(_standardised(features), COMPONENTS))[0]
    labels = sample.embeddings
    residuals = (labels - basis @ (basis.T @ labels)).reshape(len(labels), -1)
    products = residuals @ residuals.T / len(features)
    best = minimize(
        lambda shares: shares @ products @ shares,
        np.full(len(labels), 1 / len(labels)),
        bounds=[(0, 1)] * len(labels),
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
    )
    return -float(best.fun)


def retrieval(features: np.ndarray, sample: Sample) -> float:
    """The CIDEr of the captions of each photo's nearest neighbour."""
    inputs = _standardised(features)
    nearest = (inputs @ inputs.T - 3 * np.eye(len(inputs))).argmax(axis=1)
    least = min(map(len, sample.words))
    borrowed = [sample.words[other][:least] for other in nearest]
    return float(CiderD(sample.words).scores(range(len(inputs)), borrowed).mean())


METHODS: dict[str, Callable[[np.ndarray, Sample], float]] = {
    "Ridge on the standardised mean region": linear_ridge,
    "LogME": logme,
    "EMMS": emms,
    "Nearest neighbour's captions": retrieval,
}


def _standardised(features: np.ndarray) -> np.ndarray:
    centred = features.astype(float) - features.mean(axis=0, dtype=float)
    return unit_rows(centred / np.maximum(centred.std(axis=0), 1e-12))


def _components(values: np.ndarray, count: int) -> np.ndarray:
    vectors, lengths, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    return (vectors * lengths)[:, :count]


@cache
@torch.no_grad()
def _embedding(model: str, text: str) -> np.ndarray:
    tokenizer, network = _text_model(model)
    return network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0).numpy()


@cache
def _text_model(name: str) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoTokenizer

    return AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()
