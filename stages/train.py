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
    model_folder,
    read_fingerprint,
    read_runtime,
)

if TYPE_CHECKING:
    from captionbench.training.loop import TrainingData


def training_data(encoder: str) -> "TrainingData":
    from captionbench.project.belonging import check_words_of
    from captionbench.training.loop import TrainingData
    from inputs import own_cache

    path = PREPARED / "vocabulary.json"
    vocabulary, train = read_vocabulary(path), read_captions(PREPARED / "train.json")
    check_words_of(path, vocabulary, train)
    return TrainingData(own_cache(encoder), vocabulary, train, read_captions(PREPARED / "val.json"))


def text_digests() -> list[str]:
    return [file_digest(PREPARED / f"{name}.json") for name in ("vocabulary", "train", "val")]


def main(encoder: str, decoder: str, seed: str) -> None:
    row = read_fingerprint(f"decoders/{decoder}")
    inputs = [feature_inputs(encoder), row, seed, text_digests()]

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
            progress=FOLDERS.progress(inputs),
        )
        model.save(folder / "model.safetensors")
        write_curve(folder / "curve.csv", curve)

    FOLDERS.produce(model_folder(encoder, decoder, seed), inputs, make)
