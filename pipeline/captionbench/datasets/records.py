"""A data set as a format's reader finds it, and as it is once matched with the image files."""

from dataclasses import dataclass
from typing import Literal

from captionbench.datasets.images import ImageFile

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
# CIDEr weighs words by how many images have them, so it needs two images at the least.
LEAST_IMAGES_PER_SPLIT = 2
BEYOND_LIMIT = "beyond data.limit"


@dataclass(frozen=True)
class Annotations:
    """Captions and splits by image name, as the files give them. `splits` may be empty."""

    format: str
    file: str
    captions: dict[str, list[str]]
    splits: dict[str, Split]


@dataclass(frozen=True)
class Dataset:
    """`images` is sorted by id. `left_out` counts images by the reason that they are not in it."""

    format: str
    images: list[ImageFile]
    captions: dict[Split, dict[str, list[str]]]
    left_out: dict[str, int]
