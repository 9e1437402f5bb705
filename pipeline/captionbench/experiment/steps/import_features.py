"""Take features that were made elsewhere into a feature file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from captionbench.core.storage import content_digest
from captionbench.datasets.prepared import ImageFile
from captionbench.experiment.steps.base import Inputs
from captionbench.experiment.steps.features import FEATURES_FILE, Features, FeatureStep, Shapes
from captionbench.experiment.store.keeping import Finished
from captionbench.features.import_settings import ImportSettings


@dataclass(eq=False, repr=False)
class ImportFeatures(FeatureStep):
    given: ImportSettings

    def read_settings(self) -> Inputs:
        source = Path(self._located.features)
        names = [os.path.relpath(file, source.parent) for file in self._located.files()]
        digests = self.bench.file_digests(source.parent, names)
        # Only the files of a folder have names that say what they hold.
        inside = {os.path.relpath(name, source.name): digest for name, digest in digests.items()}
        files = content_digest(inside if source.is_dir() else list(digests.values()))
        return {"encoder": None, "files": files, "parameters": self.given.parameters}

    def inputs(self, settings: Inputs) -> Inputs:
        return {**settings, "photos": content_digest([image.id for image in self.photos()])}

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.features.importing import import_features

        ids = [image.id for image in self.photos()]
        import_features(self.label, self._located, ids, folder / FEATURES_FILE)
        self.check_unchanged(self.given.features)
        Features.index(folder)

    def of_some(self, photos: Sequence[ImageFile]) -> FeatureStep:
        return self

    def is_like(self, found: Finished) -> bool:
        return False

    def reason(self, changes: str) -> str:
        return f"{changes}; its features are to be imported"

    def amount(self) -> int:
        return 0  # It only copies.

    def check_source(self) -> None:
        self._located.files()

    @cached_property
    def shapes(self) -> Shapes:
        from captionbench.features.importing import shapes_in

        return Shapes(*shapes_in(self._located))

    @property
    def _located(self) -> ImportSettings:
        return self.given.located(self.bench.layout.resolve)
