"""Put several encoders' features side by side, as those of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from captionbench.core.storage import content_digest
from captionbench.datasets.prepared import ImageFile
from captionbench.experiment.steps.base import Inputs
from captionbench.experiment.steps.features import (
    FEATURES_FILE,
    SPEED_FILE,
    Features,
    FeatureStep,
    Shapes,
)
from captionbench.features.records import joined_speed, write_speed


@dataclass(eq=False, repr=False)
class Join(FeatureStep):
    parts: Sequence[FeatureStep]

    def read_settings(self) -> Inputs:
        return {
            "encoder": [part.settings["encoder"] for part in self.parts],
            "parts": content_digest([part.settings for part in self.parts]),
            "parts version": max(part.version for part in self.parts),
        }

    def inputs(self, settings: Inputs) -> Inputs:
        return self.with_photos(settings, self.rows())

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.features.joining import join_files

        caches = {part.label: part.features().open() for part in self.parts}
        path = folder / FEATURES_FILE
        join_files(self.label, caches, self.rows(), path, progress, self.name_in_file())
        Features.index(folder)
        speeds = [speed for part in self.parts if (speed := part.speed())]
        if len(speeds) == len(self.parts):
            write_speed(folder / SPEED_FILE, joined_speed(speeds))

    def of_some(self, photos: Sequence[ImageFile]) -> FeatureStep:
        if self.is_done():
            return self
        return replace(self, sample=photos, parts=[part.of_some(photos) for part in self.parts])

    @property
    def views(self) -> str:
        return self.parts[0].views if self.sample is None else "none"

    def check_source(self) -> None:
        for part in self.parts:
            part.check_source()

    def reason(self, changes: str) -> str:
        return "its encoders' features are to be joined"

    def amount(self) -> int:
        return 0  # It only copies.

    @property
    def has_listed_shapes(self) -> bool:
        return all(part.has_listed_shapes for part in self.parts)

    @property
    def shapes(self) -> Shapes:
        regions, *others = zip(*(part.shapes for part in self.parts), strict=True)
        return Shapes(max(regions), *map(sum, others))
