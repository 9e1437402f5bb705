"""Train a decoder further, with the scores of its own captions as the reward."""

from dataclasses import asdict, dataclass
from pathlib import Path

from captionbench.core.storage import link_or_copy
from captionbench.decoders.settings import MODEL_FILE
from captionbench.experiment.steps.base import Counts, Inputs
from captionbench.experiment.steps.train import CURVE_FILE, ModelStep, Train
from captionbench.training.curves import write_curve
from captionbench.training.settings import SelfCriticalSettings

SECOND_CURVE_FILE = "self_critical.csv"


@dataclass(eq=False, repr=False)
class TrainSelfCritically(ModelStep):
    kind = "self_critical"

    first: Train
    given: SelfCriticalSettings

    def read_settings(self) -> Inputs:
        return {"self_critical": asdict(self.given)}

    def inputs(self, settings: Inputs) -> Inputs:
        return {**self.first.key().inputs, **settings, **self.ending()}

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.core.hardware import pick_device
        from captionbench.decoders.model import load_model
        from captionbench.training.self_critical import train_self_critically

        first, start = self.first, self.first.output().folder
        device = pick_device(self.bench.runtime.device)
        model, curve = train_self_critically(
            load_model(start / MODEL_FILE, device, first.source.weights_folder),
            first.training_data(self),
            self.given,
            self.bench.runtime,
            first.setup().precision,
            self.title,
            progress,
        )
        model.save(folder / MODEL_FILE)
        link_or_copy(start / CURVE_FILE, folder / CURVE_FILE)
        write_curve(folder / SECOND_CURVE_FILE, curve)

    def curves(self) -> tuple[Path, dict[str, Path]]:
        folder = self.output().folder
        return folder / CURVE_FILE, {"self-critical": folder / SECOND_CURVE_FILE}

    def size(self, counts: Counts) -> float:
        return self.first.size(counts)

    def seconds(self) -> float:
        update = self.first.trial.to_reward(self.given)
        return self.given.epochs * self.first.epoch_seconds(update, is_rewarded=True)
