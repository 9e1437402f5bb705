"""Read the data folder: its photos, captions, splits and vocabulary."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from captionbench.core.errors import warn
from captionbench.core.storage import content_digest, read_json_if_whole, write_json
from captionbench.datasets.folder import scan_folder
from captionbench.datasets.leaks import leaked_in
from captionbench.datasets.prepared import ImageFile, read_captions, read_images
from captionbench.datasets.readers.registry import READERS, plugin_suffixes
from captionbench.datasets.records import LEAST_IMAGES_PER_SPLIT, BySplit
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.vocabulary import Vocabulary, read_vocabulary
from captionbench.experiment.layout import FoldNumber, fold_folder
from captionbench.experiment.steps.base import Counts, Inputs, PlanStep
from captionbench.experiment.steps.photos import PhotoFiles
from captionbench.experiment.store.keeping import Store
from captionbench.experiment.workbench import plugin_code

SLICES_FILE, REMARKS_FILE = "slices.json", "remarks.json"
MOST_WARNINGS = 30
# Up to so many photos, `folds: auto` takes minutes on a CPU. Tuning pretrained weights is slower.
MOST_PHOTOS_TO_FOLD, MOST_PHOTOS_TO_FOLD_IF_TUNED = 1000, 100
FOLD_STRIDE = 1_000_003  # between the seeds of two folds, so that no listed seed meets another's


@dataclass(eq=False, repr=False)
class Prepare(PlanStep):
    """With `folds: auto`, data of up to `most_to_fold` photos may get folds."""

    kind = "prepare"
    version = 2
    fingerprint = "prepare"

    given: DataSettings
    most_to_fold: int = 0

    def read_settings(self) -> Inputs:
        folder = scan_folder(self.bench.layout.data_folder(self.given.dir))
        # An annotation file that is named may have any suffix, and lie anywhere.
        named = [name for name in self.given.annotation_files if (folder.root / name).is_file()]
        files = [*folder.texts, *folder.images, *folder.shards, *named]
        readers = [[name, plugin_code(entry)] for name, entry in READERS.plugins().items()]
        return {
            # The same files in another place are the same data.
            "data": {key: value for key, value in asdict(self.given).items() if key != "dir"},
            **({"most to fold": self._most_to_fold} if self.given.folds == "auto" else {}),
            "files": content_digest(self.bench.file_digests(folder.root, files)),
            "readers": [*readers, *plugin_suffixes()],
        }

    def inputs(self, settings: Inputs) -> Inputs:
        return settings

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.datasets import prepared, summary
        from captionbench.datasets.problems import merged
        from captionbench.datasets.table import read_dataset
        from captionbench.datasets.vocabulary import write_vocabulary
        from captionbench.scoring.cider import are_long

        workers = self.bench.runtime.worker_count
        dataset = read_dataset(self._root, self.given, workers, self._most_to_fold)
        self.check_unchanged(f"The files in {self.given.dir}")
        vocabulary = summary.vocabulary_for(dataset.captions, self.given)
        figures = summary.summarise(dataset, vocabulary)
        figures["has_long_captions"] = any(
            are_long(map(vocabulary.split, texts) for texts in dataset.captions[split].values())
            for split in ("train", "val")  # It is in a model's key, which the test is no part of.
        )
        prepared.write_images(folder / "images.json", dataset.images)
        # The folds are in these files so that DVC, which watches them, sees when the folds change.
        tested_in = {image: n for n, fold in enumerate(dataset.folds, 1) for image in fold["test"]}
        keys: dict[str, Any] = {"group": dataset.groups, "fold": tested_in}
        for split, captions in dataset.pooled.items():
            prepared.write_captions(folder / f"{split}.json", captions, keys)
        alike = replace(self.given, tokenizer=vocabulary.tokenizer)
        folds: dict[FoldNumber, BySplit] = dict(enumerate(dataset.folds))
        if folds:
            folds["all"] = {"train": dataset.pooled["test"], "val": dataset.captions["val"]}
        for number, fold in folds.items():
            own = fold_folder(folder, number)
            write_vocabulary(own / "vocabulary.json", summary.vocabulary_for(fold, alike))
            for split, captions in fold.items():
                prepared.write_captions(own / f"{split}.json", captions)
        prepared.SLICES.write_json(folder / SLICES_FILE, {"columns": dataset.slices})
        prepared.write_image_groups(folder / "groups.json", dataset.groups)
        write_vocabulary(folder / "vocabulary.json", vocabulary)
        summary.SUMMARY.write_json(folder / "summary.json", figures)

        # Those of the whole data set come first.
        problems = sorted(merged(dataset.problems), key=lambda problem: problem.place is not None)
        warnings = [*summary.caption_concerns(dataset), *summary.concerns(figures)]
        warnings += map(str, problems[:MOST_WARNINGS])
        if (more := len(problems) - MOST_WARNINGS) > 0:
            warnings.append(f"There are {more:,} more, which `captionbench check` lists.")
        write_json(folder / REMARKS_FILE, [summary.describe(figures, dataset), *warnings])

    def put(self, place: Path) -> None:
        super().put(place)
        summary, *warnings = read_json_if_whole(place / REMARKS_FILE)
        print(summary, flush=True)
        for warning in warnings:
            warn(warning)

    @cached_property
    def data(self) -> "Data":
        return Data(self.output().folder, self._root, self.bench.store)

    @property
    def folds(self) -> list["Fold"]:
        """Without cross-validation there is one, which is all the data."""
        is_open = self.given.folds == "auto" and self.most_to_fold
        count = self.data.summary.get("folds", 0) if is_open else self.given.fold_count
        return [Fold(self, number) for number in range(count)] or [Fold(self, None)]

    @cached_property
    def _most_to_fold(self) -> int:
        """A lower limit counts only where the usual one gives folds, so large data is read once."""
        if self.given.folds == "auto" and self.most_to_fold != MOST_PHOTOS_TO_FOLD:
            usual = replace(self, most_to_fold=MOST_PHOTOS_TO_FOLD)
            if "folds" not in usual.data.summary:
                return MOST_PHOTOS_TO_FOLD
        return self.most_to_fold

    @property
    def _root(self) -> Path:
        return self.bench.layout.resolve(self.given.dir)


class Fold(NamedTuple):
    """The splits that one model is trained and scored on. The fold `all` trains on every photo."""

    prepare: Prepare
    number: FoldNumber | None

    @property
    def data(self) -> "Data":
        return self.prepare.data if self.number is None else self.prepare.data.fold(self.number)

    def title(self, name: str) -> str:
        """For a progress bar."""
        if self.number == "all":
            return f"{name} on all photos"
        return name if self.number is None else f"{name} fold {self.number + 1}"

    def own_seed(self, seed: int) -> int:
        """Folds with one seed would share its luck, and so could not show how large that is."""
        return (seed + FOLD_STRIDE * self.number) % 2**32 if isinstance(self.number, int) else seed

    def place_in(self, folder: Path) -> Path:
        """The first fold's model is the cell's own, and the others lie in folders inside it."""
        return fold_folder(folder, self.number) if self.number else folder


class Data:
    """`folder` is what `Prepare` wrote, and `root` has the photos.

    With cross-validation its splits are those of all folds together, and only a `fold` is trained.
    """

    def __init__(self, folder: Path, root: Path, store: Store | None = None) -> None:
        self.folder, self.root, self._store = folder, root, store
        self._captions: dict[str, dict[str, list[str]]] = {}
        self._folds: dict[FoldNumber, Data] = {}

    def fold(self, number: FoldNumber) -> "Data":
        if number not in self._folds:
            own = self._folds[number] = Data(fold_folder(self.folder, number), self.root)
            own.images, own.photos, own.summary = self.images, self.photos, self.summary
        return self._folds[number]

    def captions(self, split: str) -> dict[str, list[str]]:
        if split not in self._captions:
            self._captions[split] = read_captions(self.folder / f"{split}.json")
        return self._captions[split]

    @cached_property
    def summary(self) -> dict[str, Any]:
        return read_json_if_whole(self.folder / "summary.json") or {}

    @cached_property
    def choosing(self) -> dict[str, list[str]]:
        """The validation captions that choose epochs and models. Leaked ones are a last resort."""
        captions, leaked = self.captions("val"), set(leaked_in(self.summary, "val"))
        unseen = {image: texts for image, texts in captions.items() if image not in leaked}
        return unseen if len(unseen) >= LEAST_IMAGES_PER_SPLIT else captions

    @cached_property
    def images(self) -> list[ImageFile]:
        return read_images(self.folder / "images.json")

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.folder / "vocabulary.json")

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

    def counts(self, scored: str) -> Counts:
        train = self.captions("train")
        captions, words = sum(map(len, train.values())), len(self.vocabulary)
        return Counts(len(self.images), len(train), captions, words, len(self.captions(scored)))

    def held_out(self, split: str) -> dict[str, str]:
        """By id, the digests of the photos of the validation split and of this one."""
        wanted = {*self.captions("val"), *self.captions(split)}
        return {image.id: image.sha256 for image in self.images if image.id in wanted}

    def held_out_digest(self, split: str) -> str:
        return content_digest([self.held_out(split), list(self.captions(split))])

    def photos_digest(self, ids: Iterable[str]) -> str:
        digests = {image.id: image.sha256 for image in self.images}
        return content_digest([digests[image] for image in ids])
