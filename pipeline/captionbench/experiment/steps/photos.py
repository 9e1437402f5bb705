"""Each photo as a file. Those in a shard are copied into the store when they are first needed.

Parquet gives no quick way to one photo, and fine-tuning and plug-ins want files.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from captionbench.core.storage import content_digest
from captionbench.datasets.names import has_photo_suffix
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.shards import photos_in, shard_of
from captionbench.experiment.store.keeping import Key, Store

KIND = "photos"


class PhotoFiles(Mapping[str, Path]):
    """By image id. Each is a `KnownPhoto`, and so is checked whenever it is decoded."""

    def __init__(self, images: Sequence[ImageFile], root: Path, store: Store | None) -> None:
        self._images, self._root, self._store = {image.id: image for image in images}, root, store
        self._folders: dict[str, Path] = {}

    def __getitem__(self, image_id: str) -> Path:
        image = self._images[image_id]
        return image.known_at(self._file_of(image))

    def _file_of(self, image: ImageFile) -> Path:
        if not self._store or not (place := shard_of(self._root, image.path)):
            return self._root / image.path
        if (shard := place[0]) not in self._folders:
            names = sorted(map(_file_name, self._held[shard].values()))
            key = Key(KIND, {"photos": content_digest(names)})
            if not (self._root / shard).exists() and not self._store.find(key):
                return self._root / image.path  # The page does without photos that have gone.
            self._folders[shard] = self._store.get(key, partial(self._copy, shard), shard).folder
        return self._folders[shard] / _file_name(image)

    def __contains__(self, image_id: object) -> bool:
        return image_id in self._images

    def __iter__(self) -> Iterator[str]:
        return iter(self._images)

    def __len__(self) -> int:
        return len(self._images)

    @cached_property
    def _held(self) -> dict[str, dict[str, ImageFile]]:
        """By shard and key."""
        held: dict[str, dict[str, ImageFile]] = defaultdict(dict)
        for image in self._images.values():
            if place := shard_of(self._root, image.path):
                held[place[0]][place[1]] = image
        return held

    def _copy(self, shard: str, folder: Path, progress: Path) -> None:
        from captionbench.datasets.photos import ChangedPhoto, UnreadablePhoto, check_unchanged

        held = self._held[shard]
        for key, photo in photos_in(self._root, shard, held):
            (folder / _file_name(held[key])).write_bytes(photo)
        for image in held.values():
            try:
                check_unchanged(image.known_at(folder / _file_name(image)))
            except UnreadablePhoto as error:  # which it was not, when it was examined
                raise ChangedPhoto(self._root / image.path) from error


def _file_name(image: ImageFile) -> str:
    return image.sha256[:32] + (Path(image.id).suffix if has_photo_suffix(image.id) else "")
