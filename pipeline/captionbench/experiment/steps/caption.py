"""Caption one split with a trained model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from captionbench.captioning.members import Member
from captionbench.core.storage import content_digest, read_json_if_whole, write_json
from captionbench.decoders.settings import MODEL_FILE, CaptionSettings
from captionbench.experiment.steps.base import Inputs, PlanStep
from captionbench.experiment.steps.features import FeatureStep
from captionbench.experiment.steps.prepare import Fold
from captionbench.experiment.steps.train import ModelStep, Train
from captionbench.features.records import Speed

if TYPE_CHECKING:
    from captionbench.decoders.model import CaptionModel
    from captionbench.features.cache import FeatureCache

CAPTIONS_FILE, DESCRIPTION_FILE = "captions.json", "model.json"


class Model(NamedTuple):
    """Its `first` phase of training, its `last` one, and the features that it reads."""

    cell: Member
    title: str
    first: Train
    last: ModelStep
    source: FeatureStep

    @property
    def fold(self) -> Fold:
        return self.first.fold

    def load(self) -> tuple["CaptionModel", "FeatureCache"]:
        from captionbench.core.hardware import pick_device
        from captionbench.decoders.model import load_model

        file, device = self.last.output().folder / MODEL_FILE, self.last.bench.runtime.device
        model = load_model(file, pick_device(device), self.source.weights_folder)
        return model, self.source.features().open()


@dataclass(eq=False, repr=False)
class CaptionSource(PlanStep):
    """Any step that gives a row its captions."""

    def captions(self) -> dict[str, str]:
        return read_json_if_whole(self.output().folder / CAPTIONS_FILE)

    def description(self) -> Inputs:
        """What a result records of the captioner, as `CaptionModel.description`."""
        return read_json_if_whole(self.output().folder / DESCRIPTION_FILE)

    def names(self) -> list[object]:
        """The labels in `description`, which are otherwise in no key."""
        return []

    def speed(self) -> Speed | None:
        """Of a captioner that has no feature file."""
        return None


@dataclass(eq=False, repr=False)
class CaptionAlone(CaptionSource):
    kind = "caption"

    model: Model
    split: str
    search: CaptionSettings

    def read_settings(self) -> Inputs:
        return {"caption": asdict(self.search), "decoder": self.model.first.facts.version}

    def inputs(self, settings: Inputs) -> Inputs:
        return captioning_inputs([self.model], self.split, self.search)

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.captioning.evaluation import caption_alone

        (model, cache), title = self.model.load(), self.model.title
        captions = caption_alone(model, cache, self._images(), self.search, title, folder)
        write_json(folder / CAPTIONS_FILE, captions)
        write_json(folder / DESCRIPTION_FILE, model.description)

    def seconds(self) -> float:
        trial = self.model.first.trial  # Its attention maps take as long as a greedy search.
        maps = 0 if self.model.first.decoder.is_lora else trial.to_search()
        return len(self._images()) * (trial.to_search(self.search) + maps)

    def _images(self) -> list[str]:
        return list(self.model.fold.data.captions(self.split))


def captioning_inputs(models: Sequence[Model], split: str, search: CaptionSettings) -> Inputs:
    """What the captions of these models, which are of one fold, depend on."""
    files = [model.last.output().files[MODEL_FILE] for model in models]
    images = list(models[0].fold.data.captions(split))
    features = [model.source.features().digest(images) for model in models]
    return {
        "model": content_digest(files),
        "photos": content_digest([images, *features]),
        "caption": asdict(search),
        # A plug-in's code is in its model's file.
        "decoder versions": sorted({model.first.facts.version for model in models}),
    }
