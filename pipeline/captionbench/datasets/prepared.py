"""The image table, each split's captions and the groups, as files.

They are apart, so that an edited caption leaves extraction be. Captions are in COCO's layout, so
that other tools take them as references.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from captionbench.core.storage import StoredFormat

IMAGES = StoredFormat("images", 1)
CAPTIONS = StoredFormat("captions", 1)
GROUPS = StoredFormat("groups", 1)
SLICES = StoredFormat("slices", 1)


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


def write_captions(
    path: Path,
    captions: Mapping[str, Sequence[str]],
    keys: Mapping[str, Mapping[str, object]] | None = None,
) -> None:
    """`keys` has further keys for the images' entries, each with its values by image."""
    pairs = [(image, caption) for image in captions for caption in captions[image]]
    annotations = [
        {"id": number, "image_id": image, "caption": caption}
        for number, (image, caption) in enumerate(pairs)
    ]
    images = [
        {"id": image, "file_name": image}
        | {key: values[image] for key, values in (keys or {}).items() if image in values}
        for image in captions
    ]
    CAPTIONS.write_json(path, {"info": {}, "images": images, "annotations": annotations})


def read_captions(path: Path) -> dict[str, list[str]]:
    captions = defaultdict(list)
    for annotation in CAPTIONS.read_json(path)["annotations"]:
        captions[annotation["image_id"]].append(annotation["caption"])
    return dict(captions)


def write_image_groups(path: Path, groups: Mapping[str, str]) -> None:
    GROUPS.write_json(path, {"groups": dict(groups)})


def read_image_groups(path: Path) -> dict[str, str]:
    return GROUPS.read_json(path)["groups"]
