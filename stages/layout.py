"""The paths that dvc.yaml gives the stages, and how they read their settings."""

import json
import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from captionbench.core.runtime import RuntimeSettings
from captionbench.core.settings import parse_section
from captionbench.core.storage import content_digest
from captionbench.project.folders import AHEAD_OF_DVC, ProjectFolders

STAGES = Path(__file__).resolve().parent
CHECKOUT = STAGES.parent
FINGERPRINTS = CHECKOUT / "data" / "fingerprints"
PREPARED = CHECKOUT / "data" / "prepared"
ENSEMBLES = CHECKOUT / "data" / "ensembles"
MODEL_FILE, SECOND_CURVE_FILE = "model.safetensors", "self_critical.csv"
# Under `dvc exp run --temp`, the checkout is a copy without the user's data.
FOLDERS = ProjectFolders(
    Path(os.environ.get("DVC_ROOT", CHECKOUT)), AHEAD_OF_DVC in os.environ, CHECKOUT / "dvc.lock"
)


def read_params() -> Any:
    """As YAML 1.2, like DVC: YAML 1.1 takes 1e-05 for text."""
    return YAML(typ="safe").load(CHECKOUT / "params.yaml")


def read_fingerprint(name: str) -> dict[str, Any]:
    return json.loads((FINGERPRINTS / f"{name}.json").read_text(encoding="utf-8"))


def read_runtime() -> RuntimeSettings:
    return parse_section(RuntimeSettings, read_params().get("runtime", {}), "runtime")


def data_folder() -> Path:
    from captionbench.datasets.settings import DataSettings

    return FOLDERS.resolve(parse_section(DataSettings, read_params().get("data", {}), "data").dir)


def side_of(encoder: str, first_encoder: str) -> Path:
    return CHECKOUT / "data" / ("run" if encoder == first_encoder else "compare")


def features_file(encoder: str) -> Path:
    """This and the next five are relative to the encoder's side."""
    return Path("features", f"{encoder}.h5")


def model_folder(encoder: str, decoder: str, seed: int | str) -> Path:
    return Path("models", encoder, decoder, f"seed{seed}")


def tuned_folder(encoder: str, decoder: str, seed: int | str) -> Path:
    return model_folder(encoder, decoder, f"{seed}-tuned")


def scored_model(encoder: str, decoder: str, seed: int, tuned: bool) -> Path:
    return (tuned_folder if tuned else model_folder)(encoder, decoder, seed) / MODEL_FILE


def result_folder(encoder: str, decoder: str, seed: int | str) -> Path:
    return Path("results", encoder, decoder, f"seed{seed}")


def lines_folder(encoder: str) -> Path:
    """No decoder's name begins with an underscore."""
    return Path("results", encoder, "_lines")


def speed_file(encoder: str) -> Path:
    """Not one of DVC's outputs, which must not depend on the machine."""
    return (
        FOLDERS.root / "data" / "timings" / f"{content_digest(feature_inputs(encoder))[:32]}.json"
    )


def feature_inputs(encoder: str) -> list[object]:
    """All that an encoder's features are a function of."""
    images = (PREPARED / "images.json").read_text(encoding="utf-8")
    return [encoder, read_fingerprint(f"encoders/{encoder}"), images]
