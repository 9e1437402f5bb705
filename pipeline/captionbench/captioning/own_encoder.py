"""Build again the very encoder whose features a model was trained on."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from captionbench.captioning.members import IN_A_CLONE
from captionbench.core.errors import UserError
from captionbench.core.plugins import missing_plugin
from captionbench.core.storage import content_digest
from captionbench.decoders.model import CaptionModel, load_model
from captionbench.decoders.settings import MODEL_FILE
from captionbench.encoders.loading import Encoder, load_as_recorded, weights_digest
from captionbench.encoders.preprocessing import Preprocessing
from captionbench.encoders.probe import agree, probe
from captionbench.encoders.registry import ENCODERS
from captionbench.encoders.weight_files import NoWeights, how_to_supply
from captionbench.features.records import parts_of


def load_for_photos(path: Path, device: torch.device, weights: Path | None) -> CaptionModel:
    """A model whose encoder can be built here."""
    if not path.is_file():
        raise UserError(
            f"{path} does not exist. Name a model's folder, or its {MODEL_FILE}. A project has "
            "them in data/run/models for `encoder`, data/compare/models for `compare`, and "
            f"data/ensembles; so has a run. {IN_A_CLONE}"
        )
    model = load_model(path, device, weights)
    record = model.feature_record
    for part in parts_of(record):
        if "plugin" in part and part["encoder"] not in ENCODERS:
            raise missing_plugin(path, "encoder", part["encoder"], part["plugin"])
    if not record.get("preprocessing"):
        raise UserError(
            f"{path} was trained on imported features, so no network can make them for new photos. "
            "Use a model of another encoder."
        )
    return model


def encoder_keys(model: CaptionModel) -> list[str]:
    """One for each of its encoders. Models that have the same key can share that encoder."""
    return list(map(content_digest, parts_of(model.feature_record)))


def encoder_of(record: Mapping[str, Any], path: Path, weights: Path | None) -> Encoder:
    """`record` is of the features of the model at `path`."""
    if "tuned_file" in record:
        return _tuned_encoder(record, path)
    file_name, _, digest = record["weights"].rpartition(" sha256:")
    if file_name and not (weights := weights or path.with_name(Path(file_name).name)).exists():
        raise UserError(
            f"{path} needs the encoder's weights, {file_name}, which are not at {weights}. Copy "
            "them there, or say where they are with --weights (in Python, weights=)."
        )
    if "plugin" in record and not file_name:
        weights = None
    source = "random" if record["weights"] == "random" else str(weights or "pretrained")
    try:
        encoder = load_as_recorded(record, source)
    except NoWeights as error:
        folder = weights if weights and weights.is_dir() else Path("weights")
        raise UserError(
            f"{error.problem.replace('extract.weights names', '--weights names')}\n"
            f"The model was trained on {record['weights']}. "
            f"{how_to_supply(record['encoder'], folder)} Then run again with --weights {folder} "
            "(in Python, weights=)."
        ) from error

    built = json.loads(json.dumps(encoder.record))  # as it would be stored
    keys = ["parameters", "preprocessing"]
    if file_name:  # The file may have been renamed.
        built["weights"] = built["weights"].rpartition(" sha256:")[2]
        record = {**record, "weights": digest}
    # A file that stands in for downloaded weights cannot be compared with their tag.
    keys += ["weights"] if file_name or not weights else []
    for key in keys:
        if built[key] != record[key]:
            raise UserError(
                f"{record['encoder']} has {key} {built[key]} here, but {path} was trained on "
                f"{record[key]}. {_remedy(record)}"
            )
    return _checked(encoder, record, path)


def saved_encoder(record: Mapping[str, Any], weights: Path) -> Encoder:
    """From a copy of its weights, and with the record's preprocessing, whatever a library says."""
    encoder = load_as_recorded(record, str(weights))
    if "plugin" not in record:
        stored = record["preprocessing"]
        scales = {key: tuple(stored[key]) for key in ("mean", "std")}
        encoder = replace(encoder, preprocessing=Preprocessing(**stored | scales))
    return _checked(replace(encoder, record=dict(record)), record, weights.parent)


def save_tuned(folder: Path, model: CaptionModel, encoder: Encoder) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    weights = encoder.backbone.save(folder / "encoder")
    record = {
        **encoder.record,
        "weights": f"{encoder.record['weights']}, fine-tuned",
        "top5_error": None,
        "probe": probe(encoder),
        "tuned_file": weights.name,
        "tuned_sha256": weights_digest(weights),
    }
    replace(model, feature_record=record).save(folder / MODEL_FILE)


def load_tuned(folder: Path) -> tuple[CaptionModel, Encoder]:
    """The model refuses features of any encoder but this one. Nothing is downloaded."""
    model = load_model(folder / MODEL_FILE)
    if "tuned_file" not in model.feature_record:
        raise UserError(f"{folder} holds no fine-tuned model. Name a folder that ends in -tuned.")
    return model, _tuned_encoder(model.feature_record, folder / MODEL_FILE)


def _tuned_encoder(record: Mapping[str, Any], path: Path) -> Encoder:
    weights = path.parent / record["tuned_file"]
    if not weights.exists() or weights_digest(weights) != record["tuned_sha256"]:
        raise UserError(
            f"{weights} is missing, or is not the encoder that {path} was tuned with. Copy the "
            "model's whole folder."
        )
    return saved_encoder(record, weights)


def _checked(encoder: Encoder, record: Mapping[str, Any], model: Path) -> Encoder:
    if "probe" in record and not agree(probe(encoder), record["probe"]):
        raise UserError(
            f"{record['encoder']} gives other features here than those that {model} was trained "
            f"on. {_remedy(record)}"
        )
    return encoder


def _remedy(record: Mapping[str, Any]) -> str:
    if "plugin" in record:
        return f"Use the version of {record['plugin']} that it was trained with."
    return (
        "Give the weights that it was trained with, by --weights. If these are those, the encoder "
        "is now read in another way: train the model again."
    )
