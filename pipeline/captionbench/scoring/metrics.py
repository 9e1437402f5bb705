"""What a metric is: statistics for each image, and a score from their sums.

Since the statistics add up, intervals and tests resample them and score nothing again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Captions:
    """Each field has an item for each image, in one order.

    A tokenized caption is its lower-case words between spaces. `photos` is empty unless the metric
    sets `needs_photos`.
    """

    ids: Sequence[str | int]
    references: Sequence[Sequence[str]]
    candidates: Sequence[str]
    tokenized_references: Sequence[Sequence[str]]
    tokenized_candidates: Sequence[str]
    photos: Sequence[Path] = ()


class Metric:
    """A plug-in's is made with no arguments when first needed, and kept for all that is scored.

    `title` heads its column, which otherwise has its registered name.
    """

    title: ClassVar[str] = ""
    needs_photos: ClassVar[bool] = False
    needs_references: ClassVar[bool] = True
    lower_is_better: ClassVar[bool] = False

    def statistics(self, captions: Captions) -> "ArrayLike":
        """A number for each image or, with an `aggregate` of its own, a row of numbers."""
        raise NotImplementedError

    def findings(self, captions: Captions) -> Sequence[Sequence[str]]:
        """For each image, words that explain its score. Reports show the commonest."""
        return ()

    @staticmethod
    def aggregate(totals: "np.ndarray") -> "np.ndarray":
        """The score, which is shown × 100, from the statistics of some images added up.

        They are on the last axis, and other axes may come before it. Where `statistics` gave one
        number an image, they are the sum of those and the count of images.
        """
        return totals[..., 0] / totals[..., 1]
