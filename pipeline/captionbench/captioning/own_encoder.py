"""Build again the very encoder whose features a model was trained on."""

import json
from pathlib import Path

from captionbench.encoders.loading import Encoder, load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.errors import UserError
from captionbench.finetuning.tuned_model import MODEL_FILE, load_tuned
from captionbench.model import CaptionModel, load_model


def load_with_encoder(path: Path, weights: Path | None) -> tuple[CaptionModel, Encoder]:
    if not path.is_file():
        raise UserError(
            f"{path} does not exist. Name a model's folder, or its {MODEL_FILE}. A project has "
            "them in data/run/models for `encoder`, data/compare/models for `compare`, and "
            "data/ensembles."
        )
    model = load_model(path)
    record = model.feature_record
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
    source = "random" if record["weights"] == "random" else str(weights or "pretrained")
    settings = ExtractSettings(
        source, preprocessing["resize"], preprocessing["size"], record["grid"]
    )
    encoder = load_encoder(record["encoder"], settings)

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
                f"{record[key]}. Give the weights that it was trained with, by --weights."
            )
    return model, encoder
