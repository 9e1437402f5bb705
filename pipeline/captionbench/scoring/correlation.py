"""Spearman's rank correlation, and how uncertain it is over so few encoders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import NormalDist

import numpy as np

from captionbench.scoring.uncertainty import LEVEL

LEAST_POINTS = 5  # with four, not even a perfect order is rarer than 5%
MOST_POINTS_FOR_ALL_ORDERS, RANDOM_ORDERS = 7, 10_000


@dataclass(frozen=True)
class RankCorrelation:
    """With its 95% interval. `p` is the share of all pairings that are as far from zero."""

    rho: float
    low: float
    high: float
    p: float
    points: int


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> RankCorrelation | None:
    """None if the points are too few, or either side is all alike."""
    count = len(first)
    if count < LEAST_POINTS or min(len(set(first)), len(set(second))) < 2:
        return None
    from scipy import stats  # It takes a second to import.

    # Centred and of length 1, so that their product is the correlation.
    x, y = stats.zscore(stats.rankdata([first, second], axis=1), axis=1) / math.sqrt(count)
    rho = float(np.clip(x @ y, -1, 1))
    if count <= MOST_POINTS_FOR_ALL_ORDERS:
        orders = np.array(list(permutations(y)))
    else:
        shuffled = np.random.default_rng(0).permuted(np.tile(y, (RANDOM_ORDERS, 1)), axis=1)
        orders = np.vstack([y, shuffled])
    p = float((np.abs(orders @ x) >= abs(rho) - 1e-9).mean())
    return RankCorrelation(rho, *_interval(rho, count), p, count)


def _interval(rho: float, count: int) -> tuple[float, float]:
    """Fisher's transformation, with Bonett and Wright's variance for ranks."""
    # A perfect order would have no width, so it gets that of an order with one pair swapped.
    limit = 1 - 12 / (count * (count**2 - 1))
    inside = max(-limit, min(limit, rho))
    reach = NormalDist().inv_cdf(1 - LEVEL / 2) * math.sqrt((1 + inside**2 / 2) / (count - 3))
    low, high = (math.tanh(math.atanh(inside) + side * reach) for side in (-1, 1))
    return min(low, rho), max(high, rho)
