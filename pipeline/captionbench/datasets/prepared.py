"""The image table, each split's captions and the groups, as files.

They are apart, so that an edited caption leaves extraction be. Captions are in COCO's layout, so
that other tools take them as references.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from captionbench.core.storage import StoredFormat
from captionbench.datasets.scales import Scale

IMAGES = StoredFormat("images", 2)
CAPTIONS = StoredFormat("captions", 1)
GROUPS = StoredFormat("groups", 1)
SLICES = StoredFormat("slices", 1)


class KnownPhoto(type(Path())):  # type: ignore[misc]  # Python 3.11 cannot subclass Path itself.
    """The path of a photo that has been examined, so that work can be kept under its `sha256`.

    `open_photo` reads it by `scales` again, and refuses it if it has changed since. A path that is
    derived from it is of this class too, and knows nothing.
    """

    sha256: str | None = None
    scales: Sequence[Scale] = ()

    @classmethod
    def at(cls, path: Path, sha256: str, scales: Sequence[Scale]) -> "KnownPhoto":
        photo = cls(path)
        photo.sha256, photo.scales = sha256, scales
        return photo


@dataclass(frozen=True)
class ImageFile:
    """`id` is the name that the captions use, and `path` is relative to the data folder.

    A deep photo has its data set's `scale`.
    """

    id: str
    path: str
    sha256: str
    scale: Scale | None = field(default=None, kw_only=True)

    def known_at(self, file: Path) -> KnownPhoto:
        return KnownPhoto.at(file, self.sha256, [self.scale] if self.scale else [])


def scales_of(images: Iterable[ImageFile]) -> list[Scale]:
    return sorted({image.scale for image in images if image.scale})


def write_images(path: Path, images: Iterable[ImageFile]) -> None:
    rows = [{k: value for k, value in asdict(one).items() if value is not None} for one in images]
    IMAGES.write_json(path, {"images": rows})


def read_images(path: Path) -> list[ImageFile]:
    return [
        ImageFile(**row | {"scale": Scale(*row["scale"]) if "scale" in row else None})
        for row in IMAGES.read_json(path)["images"]
    ]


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
