"""What the steps that write a feature file have in common, and what later steps read of it."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from captionbench.core.storage import StoredFormat, content_digest, link_or_copy
from captionbench.datasets.prepared import ImageFile, scales_of
from captionbench.datasets.views import TRANSPOSES, with_views
from captionbench.experiment.steps.base import Counts, Inputs, NotMadeError, PlanStep, remembered
from captionbench.experiment.steps.prepare import Prepare
from captionbench.experiment.store.keeping import Finished
from captionbench.features.records import Speed, read_speed

if TYPE_CHECKING:
    from captionbench.features.cache import FeatureCache

FEATURE_KINDS = ("extract", "extract_tuned")
FEATURES_FILE, SPEED_FILE = "features.h5", "speed.json"
ROWS, ROWS_FILE = StoredFormat("rows", 1), "rows.json"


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
        digests = {"photos": cache.photo_digests(), "rows": cache.row_digests()}
        content = {"record": cache.record, "widths": cache.widths, **digests}
        ROWS.write_json(folder / ROWS_FILE, content)

    def digest(self, ids: Iterable[str]) -> str:
        return content_digest([self.rows[image] for image in ids])

    def open(self) -> "FeatureCache":
        from captionbench.features.cache import FeatureCache

        return FeatureCache(self.path)


class Shapes(NamedTuple):
    """Of one photo's features, and the `parameters` of the network that makes them."""

    regions: int
    width: int
    pooled_width: int
    parameters: int = 0
    tokens: int = 0
    token_width: int = 0

    @property
    def widths(self) -> dict[str, int]:
        return {"regions": self.width, "pooled": self.pooled_width, "tokens": self.token_width}


@dataclass(eq=False, repr=False)
class FeatureStep(PlanStep):
    """With `sample`, it is of only those photos, and a step for all of them copies from it."""

    kind = "extract"

    prepare: Prepare
    sample: Sequence[ImageFile] | None

    @property
    @abstractmethod
    def shapes(self) -> Shapes:
        """It needs no data, but may build the network."""

    @property
    def has_listed_shapes(self) -> bool:
        """Whether `shapes` is quick."""
        return False

    @property
    def views(self) -> str:
        return "none"

    @property
    def weights_folder(self) -> Path | None:
        """Where its network's weights are, if on disk."""
        return None

    @property
    def stand_in_record(self) -> Mapping[str, Any]:
        """To build a decoder for a trial on, with no download."""
        return {}

    def check_source(self) -> None:
        """Raise a `UserError` if what it is made from cannot be had."""

    @property
    def fingerprint(self) -> str:
        return f"encoders/{self.label}" if self.sample is None else ""

    def photos(self) -> Sequence[ImageFile]:
        return self.prepare.data.images if self.sample is None else self.sample

    def rows(self) -> list[ImageFile]:
        return with_views(self.photos(), self.views)

    def of_some(self, photos: Sequence[ImageFile]) -> "FeatureStep":
        """A step that has at least these photos."""
        return self if self.is_done() else replace(self, sample=photos)

    @remembered
    def features(self) -> Features:
        """While the bench is only looking, they are as they will be, so far as earlier files tell.

        So a new test photo is not foreseen to train any model again.
        """
        try:
            return Features.read(self.output().folder)
        except NotMadeError:
            if not (earlier := self.earlier()):
                raise
        known = self._rows_by_photo()
        rows = {one.id: known.get(one.sha256, one.sha256) for one in self.rows()}
        return replace(earlier[0], rows=rows)

    def speed(self) -> Speed | None:
        return read_speed(self.output().folder / SPEED_FILE)

    @remembered
    def earlier(self) -> list[Features]:
        """The stored files that it is foreseen to copy from."""
        stored = self.bench.store.finished("extract")
        return [Features.read(one.folder) for one in stored if self.is_like(one)]

    def is_like(self, found: Finished) -> bool:
        """Whether that work gives a photo the same features."""
        own = {key: value for key, value in self.settings.items() if key != "views"}
        inputs = found.key.inputs
        return content_digest({key: inputs.get(key) for key in own}) == content_digest(own)

    def amount(self) -> int:
        known = self._rows_by_photo()
        return sum(image.sha256 not in known for image in self.rows())

    def size(self, counts: Counts) -> float:
        regions, width, pooled_width, _, tokens, token_width = self.shapes
        rows = counts.photos * (1 + len(TRANSPOSES[self.views]))
        return rows * 2 * (regions * width + pooled_width + tokens * token_width)

    def listed_size(self, counts: Counts) -> float:
        return self.size(counts) if self.has_listed_shapes else 0

    def put(self, place: Path) -> None:
        link_or_copy(self.output().folder / FEATURES_FILE, place)

    def name_in_file(self) -> str:
        """So that another machine's store can take the file in under the same key."""
        return json.dumps({"kind": self.kind, "inputs": self.key().inputs})

    def with_photos(self, settings: Inputs, photos: Sequence[ImageFile]) -> Inputs:
        pairs = [[image.id, image.sha256] for image in photos]
        return {**settings, "photos": content_digest([*pairs, *scales_of(photos)])}

    def _rows_by_photo(self) -> dict[str, str]:
        files = reversed(self.earlier())
        return {photo: one.rows[image] for one in files for image, photo in one.photos.items()}
