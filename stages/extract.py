"""One encoder's features, for every image."""

from dataclasses import replace
from pathlib import Path

from captionbench.datasets.images import read_images
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.extraction import extract_features
from captionbench.hardware import reuse_freed_memory
from layout import (
    FOLDERS,
    PREPARED,
    data_folder,
    feature_inputs,
    features_file,
    read_fingerprint,
    read_runtime,
)


def main(encoder: str) -> None:
    row = read_fingerprint(f"encoders/{encoder}")
    settings = ExtractSettings(**row["extract"])
    if settings.weights_in_folder:
        settings = replace(settings, weights=str(FOLDERS.resolve(settings.weights)))
    images = read_images(PREPARED / "images.json")
    output = features_file(encoder)

    def make(folder: Path) -> None:
        reuse_freed_memory()
        path = folder / output.name
        extract_features(row["name"], data_folder(), images, path, settings, read_runtime())

    FOLDERS.produce(output.parent, feature_inputs(encoder), make)
