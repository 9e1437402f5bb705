"""Each metric as a function of per-image statistics that add up, so resampling rescores nothing."""

from collections.abc import Sequence

import numpy as np

from captionbench.scoring.keys import BLEU_KEYS

# METEOR 1.5's parameters for English (Denkowski and Lavie, 2014).
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase


def score_of(key: str, totals: np.ndarray) -> np.ndarray:
    """The corpus score, × 100, from statistics summed over images. They are on the last axis."""
    if key in BLEU_KEYS:
        return 100 * _bleu(totals, BLEU_KEYS.index(key) + 1)
    if key == "meteor":
        return 100 * _meteor(totals)
    return 100 * totals[..., 0] / totals[..., 1]


def mean_statistics(per_image: Sequence[float]) -> np.ndarray:
    return np.column_stack([per_image, np.ones(len(per_image))])


def bleu_statistics(references: Sequence[Sequence[str]], candidates: Sequence[str]) -> np.ndarray:
    """The length, the nearest reference's, then the counts of n-grams and of matched ones."""
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

    pairs = zip(references, candidates, strict=True)
    counts = (cook_test(text, cook_refs(texts), "closest") for texts, text in pairs)
    return np.array(
        [[c["testlen"], c["reflen"], *c["guess"], *c["correct"]] for c in counts], float
    )


def meteor_statistics(lines: Sequence[str]) -> np.ndarray:
    """From the jar's answers to SCORE.

    Each has both lengths, both counts of function words, four counts of matches for each matcher,
    the chunks, and both counts of matched words.
    """
    rows = np.array([line.split() for line in lines], float)
    # A caption that equals a reference is one chunk, which is not held against it.
    rows[(rows[:, 21:23] == rows[:, :2]).all(axis=1) & (rows[:, 20] == 1), 20] = 0
    return rows


def _bleu(totals: np.ndarray, order: int) -> np.ndarray:
    def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a + 1e-15) / (b + 1e-9)  # pycocoevalcap's guards against zero

    precisions = ratio(totals[..., 6 : 6 + order], totals[..., 2 : 2 + order])
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio(totals[..., 0], totals[..., 1])))
    return brevity * precisions.prod(axis=-1) ** (1 / order)


def _meteor(totals: np.ndarray) -> np.ndarray:
    # In each pair on the last axis, the candidate comes first and the reference second.
    lengths, function_words = totals[..., :2], totals[..., 2:4]
    matches = MATCHER_WEIGHTS @ totals[..., 4:20].reshape(*totals.shape[:-1], 4, 4)
    matched = DELTA * matches[..., :2] + (1 - DELTA) * matches[..., 2:]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = matched / (DELTA * (lengths - function_words) + (1 - DELTA) * function_words)
        f_mean = 1 / ((1 - ALPHA) / shares[..., 0] + ALPHA / shares[..., 1])
        fragmentation = totals[..., 20] / totals[..., 21:23].mean(axis=-1)
    return np.nan_to_num(f_mean * (1 - GAMMA * fragmentation**BETA))
