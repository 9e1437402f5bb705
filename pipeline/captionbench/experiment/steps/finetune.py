"""Train a model's encoder too, and extract the held-out photos with the encoder that results."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.captioning.members import describe
from captionbench.core.storage import content_digest
from captionbench.datasets.prepared import ImageFile
from captionbench.decoders.settings import MODEL_FILE
from captionbench.experiment.steps.base import Counts, Inputs
from captionbench.experiment.steps.caption import Model
from captionbench.experiment.steps.extract import Extract
from captionbench.experiment.steps.features import Features, Shapes
from captionbench.experiment.steps.prepare import Data
from captionbench.experiment.steps.train import CURVE_FILE, ModelStep, Train
from captionbench.training.curves import write_curve
from captionbench.training.settings import FinetuneSettings

if TYPE_CHECKING:
    from captionbench.encoders.loading import Encoder


@dataclass(eq=False, repr=False)
class Finetune(ModelStep):
    kind = "finetune"

    first: Train
    source: Extract
    given: FinetuneSettings

    def read_settings(self) -> Inputs:
        return {key: value for key, value in asdict(self.given).items() if key != "decoders"}

    def inputs(self, settings: Inputs) -> Inputs:
        return (
            finetuning_inputs(self.first.key().inputs, self.first.fold.data, settings)
            | self.ending()
        )

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.captioning.own_encoder import save_tuned
        from captionbench.decoders.model import load_model
        from captionbench.encoders.loading import recorded_revision
        from captionbench.training.finetuning import finetune

        first = self.first
        model = load_model(first.output().folder / MODEL_FILE)
        encoder = self.source.load(recorded_revision(self.source.features().record))
        # A plug-in may hand out the same module each time, which the next model needs as it was.
        untuned = deepcopy(encoder.backbone.state_dict())
        try:
            model, curve = finetune(
                model,
                encoder,
                first.training_data(self),
                first.fold.data.photos,
                self.given,
                self.bench.runtime,
                model.training_record["precision"],
                self.title,
                progress,
            )
            save_tuned(folder, model, encoder)
        finally:
            encoder.backbone.load_state_dict(untuned)
        write_curve(folder / CURVE_FILE, curve)

    def curves(self) -> tuple[Path, dict[str, Path]]:
        return self.first.curves()[0], {"fine-tuning": self.output().folder / CURVE_FILE}

    def size(self, counts: Counts) -> float:
        return 4 * self.source.shapes.parameters + self.first.size(counts)

    def seconds(self) -> float:
        from captionbench.experiment.trials import time_tuning

        first, source, share = self.first, self.source, self.given.share
        tuning = self.bench.measured(
            ["tuning", source.settings, share],
            lambda: time_tuning(source.stand_in(), self.bench.runtime, share),
        )
        validation = len(first.fold.data.captions("val")) * source.seconds_a_photo()
        return self.given.epochs * (
            first.epoch_seconds(first.trial.to_teach() + tuning) + validation
        )


def finetuning_inputs(first: Mapping[str, Any], data: Data, settings: Inputs) -> Inputs:
    return {**first, "photos": data.photos_digest(data.learnt_from), "finetune": settings}


@dataclass(eq=False, repr=False)
class ExtractTuned(Extract):
    """Apart from the tuning, so that a new test photo does not repeat that."""

    kind = "extract_tuned"
    fingerprint = ""
    views = "none"

    tuned: Finetune

    def read_settings(self) -> Inputs:
        return {"precision": self.bench.precision(self.given.precision)}

    def inputs(self, settings: Inputs) -> Inputs:
        encoder = content_digest(self.tuned.output().files)
        return self.with_photos({"encoder": encoder, **settings}, self.photos())

    def photos(self) -> Sequence[ImageFile]:
        data = self.tuned.first.fold.data
        return [image for image in data.images if image.id not in data.captions("train")]

    def load(self, revision: str | None = None) -> "Encoder":
        from captionbench.captioning.own_encoder import load_tuned

        # The saved copy, so that the scores are those of what the user keeps.
        return load_tuned(self.tuned.output().folder)[1]

    def earlier(self) -> list[Features]:
        return []

    def reason(self, changes: str) -> str:
        return changes

    def seconds_a_photo(self) -> float:
        return self.tuned.source.seconds_a_photo()

    @property
    def shapes(self) -> Shapes:
        return self.tuned.source.shapes

    def size(self, counts: Counts) -> float:
        return super().size(replace(counts, photos=counts.photos - counts.training_photos))


def finetuned(model: Model, settings: FinetuneSettings, like: Sequence[Model] = ()) -> Model:
    source, label = model.source, describe(model.cell)
    assert isinstance(source, Extract)  # as the parameters' checks have made sure
    bench, prepare = source.bench, source.prepare
    tuned = Finetune(
        bench, label, model.title, model.first, source, settings, like=[m.last for m in like]
    )
    features = ExtractTuned(bench, label, prepare, None, source.name, source.given, tuned)
    return model._replace(last=tuned, source=features)
