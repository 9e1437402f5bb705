"""One decoder, with one seed, on one encoder's features."""

from dataclasses import asdict
from pathlib import Path

from captionbench.datasets.captions import read_captions
from captionbench.datasets.vocabulary import read_vocabulary
from captionbench.decoders.settings import ModelSettings
from captionbench.features.cache import FeatureCache
from captionbench.hardware import reuse_freed_memory
from captionbench.settings import parse_section
from captionbench.training.curves import write_curve
from captionbench.training.loop import TrainingData, train_decoder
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


def training_data(encoder: str) -> TrainingData:
    return TrainingData(
        FeatureCache(features_file(encoder)),
        read_vocabulary(PREPARED / "vocabulary.json"),
        read_captions(PREPARED / "train.json"),
        read_captions(PREPARED / "val.json"),
    )


def main(encoder: str, decoder: str, seed: str) -> None:
    row = read_fingerprint(f"decoders/{decoder}")
    data = training_data(encoder)

    def make(folder: Path) -> None:
        reuse_freed_memory()
        model, curve = train_decoder(
            row["name"],
            data,
            parse_section(ModelSettings, row["model"], "model"),
            parse_section(TrainSettings, row["train"], "train"),
            int(seed),
            read_runtime(),
        )
        model.save(folder / "model.safetensors")
        write_curve(folder / "curve.csv", curve)

    words = asdict(data.vocabulary)
    inputs = [feature_inputs(encoder), row, seed, words, data.train, data.val]
    FOLDERS.produce(model_folder(encoder, decoder, seed), inputs, make)
