"""Build again the very encoder whose features a model was trained on."""

import json
from dataclasses import replace
from pathlib import Path

from captionbench.captioning.members import IN_A_CLONE
from captionbench.core.errors import UserError
from captionbench.core.plugins import missing_plugin
from captionbench.decoders.model import CaptionModel, load_model
from captionbench.decoders.settings import MODEL_FILE
from captionbench.encoders.loading import Encoder, load_encoder, weights_digest
from captionbench.encoders.registry import ENCODERS
from captionbench.encoders.settings import ExtractSettings
from captionbench.encoders.weight_files import NoWeights, how_to_supply


def load_with_encoder(path: Path, weights: Path | None) -> tuple[CaptionModel, Encoder]:
    if not path.is_file():
        raise UserError(
            f"{path} does not exist. Name a model's folder, or its {MODEL_FILE}. A project has "
            "them in data/run/models for `encoder`, data/compare/models for `compare`, and "
            f"data/ensembles. {IN_A_CLONE}"
        )
    model = load_model(path)
    record = model.feature_record
    if "plugin" in record and record["encoder"] not in ENCODERS:
        raise missing_plugin(path, "encoder", record["encoder"], record["plugin"])
    if "tuned_file" in record:
        return load_tuned(path.parent, path.name)
    if not (preprocessing := record.get("preprocessing")):
        raise UserError(
            f"{path} was trained on imported features, so no network can make them for new photos. "
            "Use a model of another encoder."
        )
    file_name, _, digest = record["weights"].rpartition(" sha256:")
    if file_name and not (weights := weights or path.with_name(Path(file_name).name)).exists():
        raise UserError(
            f"{path} needs the encoder's weights, {file_name}, which are not at {weights}. Copy "
            "them there, or say where they are with --weights (in Python, weights=)."
        )
    if "plugin" in record and not file_name:
        weights = None
    source = "random" if record["weights"] == "random" else str(weights or "pretrained")
    settings = ExtractSettings(
        source, preprocessing["resize"], preprocessing["size"], record["grid"]
    )
    try:
        encoder = load_encoder(record["encoder"], settings)
    except NoWeights as error:
        folder = weights if weights and weights.is_dir() else Path("weights")
        raise UserError(
            f"{error.problem.replace('extract.weights names', '--weights names')}\n"
            f"{how_to_supply(record['encoder'], folder)} Then run again with --weights {folder} "
            "(in Python, weights=)."
        ) from error

    built = json.loads(json.dumps(encoder.record))  # as it would be stored
    keys = ["parameters", "preprocessing"]
    if file_name:  # The file may have been renamed.
        built["weights"] = built["weights"].rpartition(" sha256:")[2]
        record = {**record, "weights": digest}
    # A file that stands in for downloaded weights cannot be compared with their tag.
    keys += ["weights"] if file_name or not settings.weights_on_disk else []
    for key in keys:
        if built[key] != record[key]:
            raise UserError(
                f"{record['encoder']} has {key} {built[key]} here, but {path} was trained on "
                f"{record[key]}. "
                + (
                    f"Use the version of {record['plugin']} that it was trained with."
                    if "plugin" in record
                    else "Give the weights that it was trained with, by --weights. If these are "
                    "those, the encoder is now read in another way: train the model again."
                )
            )
    return model, encoder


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
