"""Flipped and turned copies of a photo, which a feature file keeps as rows of their own."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from captionbench.core.storage import content_digest
from captionbench.datasets.prepared import ImageFile, KnownPhoto

Views = Literal["none", "mirror", "turns", "all"]
_MIRROR, _TURNS = ("flip_left_right",), ("rotate_90", "rotate_180", "rotate_270")
# Pillow's names, without the photo as it is.
TRANSPOSES: dict[str, tuple[str, ...]] = {
    "none": (),
    "mirror": _MIRROR,
    "turns": _TURNS,
    "all": (*_MIRROR, *_TURNS, "flip_top_bottom", "transpose", "transverse"),
}


@dataclass(frozen=True)
class View(ImageFile):
    transpose: str
    original: ImageFile

    def known_at(self, file: Path) -> KnownPhoto:
        return self.original.known_at(file)


def with_views(images: Sequence[ImageFile], views: str) -> list[ImageFile]:
    """The photos, and then all of them again for each view."""
    more = (
        View(_view_id(one.id, name), one.path, content_digest([one.sha256, name]), name, one)
        for name in TRANSPOSES[views]
        for one in images
    )
    return [*images, *more]


def ids_with_views(ids: Iterable[str], stored: Container[str]) -> list[str]:
    """In the order of `with_views`, for the views that are `stored`."""
    ids = list(ids)
    by_view = ([_view_id(image, name) for image in ids] for name in TRANSPOSES["all"])
    return ids + [one for view in by_view if all(i in stored for i in view) for one in view]


def _view_id(image: str, transpose: str) -> str:
    return f"{image}//{transpose}"  # No path has two slashes in a row.
