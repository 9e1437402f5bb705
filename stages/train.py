"""One decoder, with one seed, on one encoder's features."""

from pathlib import Path
from typing import TYPE_CHECKING

from captionbench.datasets.captions import read_captions
from captionbench.datasets.vocabulary import read_vocabulary
from captionbench.decoders.settings import ModelSettings
from captionbench.settings import parse_section
from captionbench.storage import file_digest
from captionbench.training.curves import write_curve
from captionbench.training.settings import TrainSettings
from layout import (
    FOLDERS,
    PREPARED,
    feature_inputs,
    features_file,
    model_folder,
    read_fingerprint,
    read_runtime,
)

if TYPE_CHECKING:
    from captionbench.training.loop import TrainingData


def training_data(encoder: str) -> "TrainingData":
    from captionbench.features.cache import FeatureCache
    from captionbench.training.loop import TrainingData

    return TrainingData(
        FeatureCache(features_file(encoder)),
        read_vocabulary(PREPARED / "vocabulary.json"),
        read_captions(PREPARED / "train.json"),
        read_captions(PREPARED / "val.json"),
    )


def text_digests() -> list[str]:
    return [file_digest(PREPARED / f"{name}.json") for name in ("vocabulary", "train", "val")]


def main(encoder: str, decoder: str, seed: str) -> None:
    row = read_fingerprint(f"decoders/{decoder}")

    def make(folder: Path) -> None:
        # Deferred: a cell that a worker has trained needs no torch.
        from captionbench.hardware import reuse_freed_memory
        from captionbench.training.loop import train_decoder

        reuse_freed_memory()
        model, curve = train_decoder(
            row["name"],
            training_data(encoder),
            parse_section(ModelSettings, row["model"], "model"),
            parse_section(TrainSettings, row["train"], "train"),
            int(seed),
            read_runtime(),
            label=f"{encoder} {decoder}",
        )
        model.save(folder / "model.safetensors")
        write_curve(folder / "curve.csv", curve)

    inputs = [feature_inputs(encoder), row, seed, text_digests()]
    FOLDERS.produce(model_folder(encoder, decoder, seed), inputs, make)
