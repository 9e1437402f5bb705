"""One trained cell, trained on with its encoder; and that encoder's features for scoring."""

from pathlib import Path

from captionbench.core.settings import parse_section
from captionbench.core.storage import file_digest
from captionbench.datasets.prepared import read_images
from captionbench.encoders.settings import ExtractSettings
from captionbench.training.curves import write_curve
from captionbench.training.settings import FinetuneSettings
from layout import (
    FOLDERS,
    MODEL_FILE,
    PREPARED,
    data_folder,
    feature_inputs,
    model_folder,
    read_fingerprint,
    read_runtime,
    tuned_folder,
)
from train import text_digests, training_data


def main(encoder: str, decoder: str, seed: str) -> None:
    fingerprint = read_fingerprint(f"finetune/{decoder}")
    row = read_fingerprint(f"encoders/{encoder}")
    settings = parse_section(FinetuneSettings, fingerprint["finetune"], "finetune")
    model_file = model_folder(encoder, decoder, seed) / MODEL_FILE
    extract = ExtractSettings(**row["extract"]).located(FOLDERS.resolve)
    inputs = [feature_inputs(encoder), fingerprint, file_digest(model_file), text_digests()]
    progress = FOLDERS.progress(inputs)

    def make(folder: Path) -> None:
        # Deferred: a cell that a worker has tuned needs no torch.
        from captionbench.captioning.own_encoder import load_tuned, save_tuned
        from captionbench.core.hardware import reuse_freed_memory
        from captionbench.encoders.loading import load_encoder
        from captionbench.features.extraction import extract_with
        from captionbench.training.finetuning import finetune
        from inputs import own_model

        reuse_freed_memory()
        data, runtime = training_data(encoder), read_runtime()
        root, images = data_folder(), read_images(PREPARED / "images.json")
        network = load_encoder(row["name"], extract)
        files = {image.id: root / image.path for image in images}
        model, curve = finetune(
            own_model(model_file, decoder, seed),
            network,
            data,
            files,
            settings,
            runtime,
            fingerprint["precision"],
            label=f"{encoder} {decoder}",
            progress=progress,
        )
        save_tuned(folder, model, network)
        write_curve(folder / "curve.csv", curve)
        # Through the saved copy, so that the scores are those of what the user keeps.
        _, saved = load_tuned(folder)
        held_out = [image for image in images if image.id not in data.train]
        features = folder / "features.h5"
        extract_with(saved, root, held_out, features, extract.precision, runtime, progress)

    FOLDERS.produce(tuned_folder(encoder, decoder, seed), inputs, make)
