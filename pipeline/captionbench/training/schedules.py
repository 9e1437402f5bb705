"""The share of the peak learning rate at each update."""

import math

WARM_UP_SHARE = 0.1


def one_cycle(step: int, steps: int) -> float:
    """A straight rise, then a straight fall towards 0."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    return min((step + 1) / warm_up, (steps - step) / (steps - warm_up + 1))


def warm_restarts(step: int, first_period: int) -> float:
    """SGDR (Loshchilov and Hutter): half a cosine, again and again, each time twice as long."""
    period = first_period
    while step >= period:
        step, period = step - period, 2 * period
    return (1 + math.cos(math.pi * step / period)) / 2
