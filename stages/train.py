"""One decoder, with one seed, on one encoder's features."""

import importlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.core.settings import parse_section
from captionbench.core.storage import file_digest, write_text
from captionbench.datasets.prepared import read_captions
from captionbench.datasets.vocabulary import read_vocabulary
from captionbench.decoders.settings import ModelSettings
from captionbench.training.curves import write_curve
from captionbench.training.settings import TrainSettings
from layout import (
    FOLDERS,
    MODEL_FILE,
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


def training_inputs(encoder: str, row: Mapping[str, Any], seed: str) -> list[object]:
    return [feature_inputs(encoder), row, seed, text_digests()]


def model_note(inputs: object) -> Path:
    """It holds the digest of the model that these inputs gave, so that it can be found again."""
    return FOLDERS.progress(inputs).with_suffix(".model")


def train_from_scratch(
    encoder: str, decoder: str, seed: str, row: Mapping[str, Any], inputs: object, folder: Path
) -> None:
    # Deferred: a cell that a worker has trained needs no torch.
    from captionbench.core.hardware import reuse_freed_memory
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
    model.save(folder / MODEL_FILE)
    write_curve(folder / "curve.csv", curve)
    write_text(model_note(inputs), file_digest(folder / MODEL_FILE))


def main(encoder: str, decoder: str, seed: str) -> None:
    row = read_fingerprint(f"decoders/{decoder}")
    if "self_critical" in row:
        # By name, so that its code is in the fingerprints of these rows alone.
        importlib.import_module("self_critical").main(encoder, decoder, seed, row)
    else:
        inputs = training_inputs(encoder, row, seed)
        make = partial(train_from_scratch, encoder, decoder, seed, row, inputs)
        FOLDERS.produce(model_folder(encoder, decoder, seed), inputs, make)
