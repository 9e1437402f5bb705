"""A part of a data set, for a quick trial."""

from collections.abc import Iterable, Mapping

from captionbench.core.storage import content_digest
from captionbench.datasets.records import LEAST_IMAGES_PER_SPLIT, SPLITS, Split


def subset(splits: Mapping[str, Split], limit: int) -> list[str]:
    """At most `limit` names, sorted, of which each split has its share."""
    if len(splits) <= limit:
        return sorted(splits)
    members = {split: [name for name in splits if splits[name] == split] for split in SPLITS}
    # Rounding down, and setting each split's minimum aside, keeps the sum within the limit.
    spare = limit - len(SPLITS) * LEAST_IMAGES_PER_SPLIT
    counts: dict[Split, int] = {
        split: LEAST_IMAGES_PER_SPLIT + spare * len(members[split]) // len(splits)
        for split in SPLITS
        if split != "train"
    }
    counts["train"] = limit - sum(counts.values())
    return sorted(name for split in SPLITS for name in shuffled(members[split])[: counts[split]])


def shuffled(names: Iterable[str]) -> list[str]:
    """In an order that depends on the names alone. File order often follows the subject."""
    return sorted(names, key=content_digest)
