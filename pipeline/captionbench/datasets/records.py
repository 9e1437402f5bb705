"""A data set, once its captions are matched with the image files."""

from dataclasses import dataclass, field
from typing import Literal

from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.problems import Problem

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
BySplit = dict[Split, dict[str, list[str]]]  # and then by image id
# CIDEr weighs words by how many images have them, so it needs two images at the least.
LEAST_IMAGES_PER_SPLIT = 2
BEYOND_LIMIT = "beyond data.limit"
BAD_IMAGES = "missing or unreadable"


@dataclass(frozen=True)
class Dataset:
    """`images` is sorted by id. `left_out` counts images by the reason that they are not in it.

    `groups` is by image id, and comes of `group_column`. `source` says what was read.
    With cross-validation, `folds` has each one's splits, and `captions` are those of the first.
    `slices` has, by column, each image's value. With a limit for each split, `before_limit` has
    their whole sizes.
    """

    format: str
    images: list[ImageFile]
    captions: BySplit
    left_out: dict[str, int]
    groups: dict[str, str] = field(default_factory=dict)
    rejected_captions: int = 0
    source: str = field(default="", compare=False)
    problems: list[Problem] = field(default_factory=list, compare=False)
    drawn_splits: list[Split] = field(default_factory=list)
    near_duplicates: list[list[str]] = field(default_factory=list)
    folds: list[BySplit] = field(default_factory=list)
    slices: dict[str, dict[str, str]] = field(default_factory=dict, compare=False)
    group_column: str = field(default="", compare=False)
    before_limit: dict[Split, int] = field(default_factory=dict, compare=False)

    @property
    def pooled(self) -> BySplit:
        """Each split of all folds together. Every image is then in both train and test."""
        if not self.folds:
            return self.captions
        return {
            split: dict(sorted(pair for fold in self.folds for pair in fold[split].items()))
            for split in SPLITS
        }
