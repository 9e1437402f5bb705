"""Which values of a deep photo are black and white. A data set has one answer for all."""

from collections.abc import Iterable
from typing import NamedTuple

_STRAY_SHARE = 0.01  # So that an odd photo does not darken all the others.


class Scale(NamedTuple):
    """`kind` is "integer" or "float". Each has its own scale, as floats are often fractions."""

    kind: str
    black: float
    white: float


def shared_scales(own: Iterable[Scale]) -> list[Scale]:
    """For each kind, the one scale that holds those of all these photos."""
    own, shared = list(own), []
    for kind in sorted({scale.kind for scale in own}):
        blacks = sorted(scale.black for scale in own if scale.kind == kind)
        whites = sorted(scale.white for scale in own if scale.kind == kind)
        stray = int(_STRAY_SHARE * len(whites))
        shared.append(Scale(kind, blacks[stray], whites[-1 - stray]))
    return shared
