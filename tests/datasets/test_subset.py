from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from captionbench.datasets.records import SPLITS
from captionbench.datasets.subset import subset


def splits_of(sizes):
    return {f"{s}{n}": s for s, size in zip(SPLITS, sizes, strict=True) for n in range(size)}


@given(st.tuples(*[st.integers(2, 200)] * 3), st.integers(10, 700))
def test_a_subset_keeps_within_the_limit_and_leaves_every_split_usable(sizes, limit):
    splits = splits_of(sizes)
    names = subset(splits, limit)
    assert min(limit, len(splits)) - 6 <= len(set(names)) <= limit
    assert all(Counter(map(splits.get, names))[split] >= 2 for split in SPLITS)
    assert names == subset(dict(reversed(splits.items())), limit)


def test_each_split_has_its_share():
    splits = splits_of([6000, 1000, 1000])
    assert Counter(map(splits.get, subset(splits, 800))) == {"train": 598, "val": 101, "test": 101}
