"""What is known of a feature file without opening it: which encoder made it, and how fast."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from captionbench.core.storage import StoredFormat
from captionbench.encoders.origins import BETWEEN_PARTS

SPEED = StoredFormat("speed", 1)
# Other differences, such as precision or library versions, leave the features all but the same.
DECISIVE_KEYS = ("weights", "parameters", "preprocessing", "grid", "tuned_sha256")
# A record in memory may say under this key where its weights lie. No stored one does.
WEIGHTS_AT = "weights_at"
# By the value of a record's `no_maps`.
NO_MAPS = {
    "corners": "its regions are not a map of the photo, since a change in one corner of a photo "
    "does not show most in that corner of the grid",
    "oblong": "its regions do not lie on a square grid",
}


def decisive(record: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a record that a model depends on, as it is stored. A file's name is no part."""
    found = {key: record.get(key) for key in DECISIVE_KEYS}
    if "scales" in record:  # Only deep photos have them.
        found["preprocessing"] = {**record["preprocessing"], "scales": record["scales"]}
    found = json.loads(json.dumps(found))
    found["weights"] = re.sub(r"^.* (?=sha256:)|(?<=^imported) from .*", "", found["weights"] or "")
    return found | ({"parts": list(map(decisive, record["parts"]))} if "parts" in record else {})


def joined_record(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Of encoders side by side. Pictures of attention show the photo as the first one saw it."""
    return {
        **{key: BETWEEN_PARTS.join(part[key] for part in parts) for key in ("encoder", "weights")},
        "parameters": sum(part["parameters"] for part in parts),
        "top5_error": None,
        "preprocessing": parts[0]["preprocessing"],
        "grid": max(part["grid"] for part in parts),
        "precision": BETWEEN_PARTS.join(dict.fromkeys(part["precision"] for part in parts)),
        "parts": list(parts),
    }


def why_no_maps(record: Mapping[str, Any]) -> str:
    """Why attention over these regions cannot be drawn on what the encoder saw. Or empty."""
    parts = parts_of(record)
    if fault := next((part["no_maps"] for part in parts if "no_maps" in part), None):
        return NO_MAPS[fault]
    if not all(part.get("preprocessing") for part in parts):
        return "its features are imported, so the places of their regions are not known"
    if len({part["preprocessing"]["resize"] for part in parts}) > 1:
        return "its encoders do not fit a photo to their grids in one way"
    return ""


def is_of_a_file(record: Mapping[str, Any]) -> bool:
    """Whether any of its weights were read from the user's disk."""
    return " sha256:" in record["weights"]


def located(record: Mapping[str, Any], weights: Path | None) -> dict[str, Any]:
    """For a decoder that is built on its encoder's weights."""
    return {**record, WEIGHTS_AT: weights}


def parts_of(record: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The record of each network that makes these features."""
    return record.get("parts", [record])


@dataclass(frozen=True)
class Speed:
    """From JPEG to HDF5, without loading the network. It is kept apart from the features."""

    images_per_second: float
    images: int
    device: str
    precision: str


def joined_speed(parts: Sequence[Speed]) -> Speed:
    return Speed(
        1 / sum(1 / part.images_per_second for part in parts),
        min(part.images for part in parts),
        BETWEEN_PARTS.join(dict.fromkeys(part.device for part in parts)),
        BETWEEN_PARTS.join(dict.fromkeys(part.precision for part in parts)),
    )


def write_speed(path: Path, speed: Speed) -> None:
    SPEED.write_json(path, asdict(speed))


def read_speed(path: Path) -> Speed | None:
    return Speed(**SPEED.read_json(path)) if path.is_file() else None
