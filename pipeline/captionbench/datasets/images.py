"""The image table: all that extraction needs of a data set, so that a caption edit leaves it be."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from captionbench.storage import StoredFormat

IMAGES = StoredFormat("images", 1)


@dataclass(frozen=True)
class ImageFile:
    """`id` is the name that the captions use, and `path` is relative to the data folder."""

    id: str
    path: str
    sha256: str


def write_images(path: Path, images: Iterable[ImageFile]) -> None:
    IMAGES.write_json(path, {"images": [asdict(image) for image in images]})


def read_images(path: Path) -> list[ImageFile]:
    return [ImageFile(**row) for row in IMAGES.read_json(path)["images"]]
