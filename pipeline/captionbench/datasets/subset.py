"""A part of a data set, for a quick trial."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from captionbench.core.storage import content_digest
from captionbench.datasets.records import LEAST_IMAGES_PER_SPLIT, SPLITS, Split


def subset(splits: Mapping[str, Split], limit: int | Sequence[int]) -> list[str]:
    """At most `limit` names, sorted, or that many of each split. A higher limit keeps them all."""
    members = {split: [name for name in splits if splits[name] == split] for split in SPLITS}
    counts = _shares(members, limit) if isinstance(limit, int) else limit
    parts = (shuffled(members[split])[:count] for split, count in zip(SPLITS, counts, strict=True))
    return sorted(chain(*parts))


def _shares(members: Mapping[Split, Sequence[str]], limit: int) -> list[int]:
    sizes = [len(members[split]) for split in SPLITS]
    if sum(sizes) <= limit:
        return sizes
    # Rounding down, and setting each split's minimum aside, keeps the sum within the limit.
    spare = limit - len(SPLITS) * LEAST_IMAGES_PER_SPLIT
    held_out = [LEAST_IMAGES_PER_SPLIT + spare * size // sum(sizes) for size in sizes[1:]]
    return [limit - sum(held_out), *held_out]


def shuffled(names: Iterable[str]) -> list[str]:
    """In an order that depends on the names alone. File order often follows the subject."""
    return sorted(names, key=content_digest)
