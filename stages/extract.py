"""One encoder's features, for every image."""

from pathlib import Path

from captionbench.datasets.prepared import read_images
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.import_settings import ImportSettings
from captionbench.features.speed import write_speed
from layout import (
    FOLDERS,
    PREPARED,
    data_folder,
    feature_inputs,
    features_file,
    read_fingerprint,
    read_runtime,
    speed_file,
)


def main(encoder: str) -> None:
    row = read_fingerprint(f"encoders/{encoder}")
    images = read_images(PREPARED / "images.json")
    output, inputs = features_file(encoder), feature_inputs(encoder)

    def by_import(folder: Path) -> None:
        from captionbench.features.importing import import_features

        settings = ImportSettings(**row["import"]).located(FOLDERS.resolve)
        import_features(encoder, settings, [image.id for image in images], folder / output.name)

    def by_network(folder: Path) -> None:
        from captionbench.core.hardware import reuse_freed_memory
        from captionbench.features.extraction import extract_features

        reuse_freed_memory()
        settings = ExtractSettings(**row["extract"]).located(FOLDERS.resolve)
        path, runtime, progress = folder / output.name, read_runtime(), FOLDERS.progress(inputs)
        root = data_folder()
        if speed := extract_features(row["name"], root, images, path, settings, runtime, progress):
            write_speed(speed_file(encoder), speed)

    make = by_import if "import" in row else by_network
    FOLDERS.produce(output.parent, inputs, make)
