"""The reference lines: what people score, and what it takes no training to score."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from captionbench.core.storage import content_digest, write_json
from captionbench.decoders.settings import CaptionSettings
from captionbench.experiment.steps.base import Inputs, PlanStep
from captionbench.experiment.steps.caption import CAPTIONS_FILE
from captionbench.experiment.steps.features import FeatureStep
from captionbench.experiment.steps.train import Train
from captionbench.experiment.steps.yardstick import Yardstick
from captionbench.features.records import decisive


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
        stored = self.source.features()
        features = stored.digest(filter(stored.rows.__contains__, self.yardstick.data.photos))
        return {"features": features, "captions": content_digest(trained), **self.yardstick.inputs}

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.captioning.nearest import copy_from_nearest

        cache, split = self.source.features().open(), self.yardstick.split
        texts: dict[str, str] = {}
        for data in (fold.data for fold in self.source.prepare.folds):
            train, images = data.captions("train"), list(data.captions(split))
            texts |= copy_from_nearest(cache, train, images, data.vocabulary)
        _write_scores(folder, self.yardstick, texts)


@dataclass(eq=False, repr=False)
class ScoreUntuned(PlanStep):
    """The model that `tuning` starts from, with its prompt and its limit of length."""

    kind = "lines"

    yardstick: Yardstick
    tuning: Train
    search: CaptionSettings

    def read_settings(self) -> Inputs:
        own, decoder = self.tuning.settings, self.tuning.identity
        of_model = {"prompt": own["own"]["prompt"], "precision": own["train"]["precision"]}
        return {"untuned": of_model | decoder, "caption": asdict(self.search)}

    def inputs(self, settings: Inputs) -> Inputs:
        features, data = self.tuning.source.features(), self.yardstick.data
        return {
            "model": content_digest(decisive(features.record)),
            "features": features.digest(data.captions(self.yardstick.split)),
            "captions": content_digest(list(self.tuning.fold.data.captions("train").values())),
            **settings,
            **self.yardstick.inputs,
        }

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.captioning.evaluation import caption_alone
        from captionbench.training.loop import started_model

        setup, data = self.tuning.setup(), self.tuning.training_data(self.tuning)
        plain = replace(setup.config, own={**setup.config.own, "lora_rank": 0})
        model, *_ = started_model(replace(setup, config=plain), data, self.bench.runtime)
        images, label = list(self._references), f"{self.label} before tuning"
        texts = caption_alone(model, data.cache, images, self.search, label)
        write_json(folder / CAPTIONS_FILE, texts)
        _write_scores(folder, self.yardstick, texts)

    def seconds(self) -> float:
        return len(self._references) * self.tuning.trial.to_search(self.search)

    @property
    def _references(self) -> Mapping[str, Sequence[str]]:
        return self.yardstick.data.captions(self.yardstick.split)


def _write_scores(folder: Path, yardstick: Yardstick, texts: Mapping[str, str]) -> None:
    from captionbench.scoring.results import STATISTICS_FILE, Statistics, write_statistics

    references, photos = yardstick.data.captions(yardstick.split), yardstick.data.photos
    rows = yardstick.scorer.score(references, texts, True, photos).statistics
    write_statistics(folder / STATISTICS_FILE, Statistics(list(references), rows))
