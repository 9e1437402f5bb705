"""What steps read of earlier ones. Keys are taken from this content, not from how it was made."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from captionbench.core.storage import StoredFormat, content_digest, read_json_if_whole
from captionbench.datasets.prepared import ImageFile, read_captions, read_images
from captionbench.datasets.vocabulary import Vocabulary, read_vocabulary
from captionbench.experiment.photo_files import PhotoFiles
from captionbench.experiment.store import Store

FEATURES_FILE, SPEED_FILE = "features.h5", "speed.json"
SLICES_FILE, CAPTIONS_FILE, DESCRIPTION_FILE = "slices.json", "captions.json", "model.json"
ROWS, ROWS_FILE = StoredFormat("rows", 1), "rows.json"


def fold_folder(parent: Path, number: int) -> Path:
    return parent / f"fold{number + 1}"


class Data:
    """`folder` is what `prepare` wrote, and `root` has the photos.

    With cross-validation its splits are those of all folds together, and only a `fold` is trained.
    """

    def __init__(self, folder: Path, root: Path, store: Store | None = None) -> None:
        self.folder, self.root, self._store = folder, root, store
        self._captions: dict[str, dict[str, list[str]]] = {}

    def fold(self, number: int) -> "Data":
        own = Data(fold_folder(self.folder, number), self.root, self._store)
        own.images, own.photos = self.images, self.photos
        return own

    def captions(self, split: str) -> dict[str, list[str]]:
        if split not in self._captions:
            self._captions[split] = read_captions(self.folder / f"{split}.json")
        return self._captions[split]

    @cached_property
    def images(self) -> list[ImageFile]:
        return read_images(self.folder / "images.json")

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.folder / "vocabulary.json")

    def foreign_share(self, named_tokenizer: str) -> float:
        """Judged once, so that all rows get the same metrics. Naming `ptb` says that it is 0."""
        return 0 if named_tokenizer == "ptb" else self._summary.get("foreign_share", 0)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        return read_json_if_whole(self.folder / "summary.json")

    @cached_property
    def photos(self) -> Mapping[str, Path]:
        return PhotoFiles(self.images, self.root, self._store)

    @cached_property
    def learnt_from(self) -> list[str]:
        return [*self.captions("train"), *self.captions("val")]

    @cached_property
    def training_digest(self) -> str:
        train = self.captions("train")
        return content_digest([self.photos_digest(train), list(train.values())])

    def photos_digest(self, ids: Iterable[str]) -> str:
        digests = {image.id: image.sha256 for image in self.images}
        return content_digest([digests[image] for image in ids])


@dataclass(frozen=True)
class Features:
    """A feature file's `record`, its `widths` by array, and by image the digests of the photo and
    of its features. They are kept beside it, so that a key needs no h5py.
    """

    path: Path
    record: Mapping[str, Any]
    widths: Mapping[str, int]
    photos: Mapping[str, str]
    rows: Mapping[str, str]

    @classmethod
    def read(cls, folder: Path) -> "Features":
        return cls(folder / FEATURES_FILE, **ROWS.read_json(folder / ROWS_FILE))

    @classmethod
    def index(cls, folder: Path) -> None:
        from captionbench.features.cache import FeatureCache

        cache = FeatureCache(folder / FEATURES_FILE)
        widths = {"regions": cache.region_shape[-1], "pooled": cache.pooled_width}
        digests = {"photos": cache.photo_digests(), "rows": cache.row_digests()}
        ROWS.write_json(folder / ROWS_FILE, {"record": cache.record, "widths": widths, **digests})

    def digest(self, ids: Iterable[str]) -> str:
        return content_digest([self.rows[image] for image in ids])
