"""A fine-tuned model's folder: the decoder, and beside it the encoder that it now needs."""

from dataclasses import replace
from pathlib import Path

from captionbench.encoders.loading import Encoder, load_encoder, weights_digest
from captionbench.encoders.settings import ExtractSettings
from captionbench.errors import UserError
from captionbench.model import CaptionModel, load_model

MODEL_FILE = "model.safetensors"


def save_tuned(folder: Path, model: CaptionModel, encoder: Encoder) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    weights = encoder.backbone.save(folder / "encoder")
    record = {
        **encoder.record,
        "weights": f"{encoder.record['weights']}, fine-tuned",
        "top5_error": None,
        "tuned_file": weights.name,
        "tuned_sha256": weights_digest(weights),
    }
    replace(model, feature_record=record).save(folder / MODEL_FILE)


def load_tuned(folder: Path, name: str = MODEL_FILE) -> tuple[CaptionModel, Encoder]:
    """The model refuses features of any encoder but this one. Nothing is downloaded."""
    model = load_model(folder / name)
    record = model.feature_record
    if "tuned_file" not in record:
        raise UserError(f"{folder} holds no fine-tuned model. Name a folder that ends in -tuned.")
    weights = folder / record["tuned_file"]
    if not weights.exists() or weights_digest(weights) != record["tuned_sha256"]:
        raise UserError(
            f"{weights} is missing, or is not the encoder that {folder / name} was tuned "
            "with. Copy the model's whole folder."
        )
    preprocessing = record["preprocessing"]
    settings = ExtractSettings(
        str(weights), preprocessing["resize"], preprocessing["size"], record["grid"]
    )
    return model, replace(load_encoder(record["encoder"], settings), record=record)
