"""The reference lines: what people, one constant caption and the nearest photo's caption score."""

from dataclasses import dataclass
from pathlib import Path

from captionbench.core.storage import content_digest
from captionbench.experiment.steps.base import Inputs, PlanStep
from captionbench.experiment.steps.features import FeatureStep
from captionbench.experiment.steps.yardstick import Yardstick


@dataclass(eq=False, repr=False)
class ScoreLines(PlanStep):
    kind = "lines"

    yardstick: Yardstick

    def read_settings(self) -> Inputs:
        return self.yardstick.settings

    def inputs(self, settings: Inputs) -> Inputs:
        captions = list(self.yardstick.data.captions("train").values())
        return {**self.yardstick.inputs, "captions": content_digest(captions)}

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.scoring.lines import write_lines

        data, split = self.yardstick.data, self.yardstick.split
        train, references = data.captions("train"), data.captions(split)
        write_lines(folder, self.yardstick.scorer, train, references, data.photos)


@dataclass(eq=False, repr=False)
class ScoreNearest(PlanStep):
    """It copies from the training photo that is nearest by these features."""

    kind = "lines"

    yardstick: Yardstick
    source: FeatureStep

    def inputs(self, settings: Inputs) -> Inputs:
        trained = [fold.data.captions("train") for fold in self.source.prepare.folds]
        features = self.source.features().digest(self.yardstick.data.photos)
        return {"features": features, "captions": content_digest(trained), **self.yardstick.inputs}

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.captioning.nearest import copy_from_nearest
        from captionbench.scoring.results import STATISTICS_FILE, Statistics, write_statistics

        cache, split = self.source.features().open(), self.yardstick.split
        texts: dict[str, str] = {}
        for data in (fold.data for fold in self.source.prepare.folds):
            train, images = data.captions("train"), list(data.captions(split))
            texts |= copy_from_nearest(cache, train, images, data.vocabulary)
        references, photos = self.yardstick.data.captions(split), self.yardstick.data.photos
        rows = self.yardstick.scorer.score(references, texts, True, photos).statistics
        write_statistics(folder / STATISTICS_FILE, Statistics(list(references), rows))
