"""What is known of a feature file without opening it: which encoder made it, and how fast."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from captionbench.core.storage import StoredFormat

SPEED = StoredFormat("speed", 1)
# Other differences, such as precision or library versions, leave the features all but the same.
DECISIVE_KEYS = ("weights", "parameters", "preprocessing", "grid", "tuned_sha256")


def decisive(record: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a record that a model depends on, as it is stored. A file's name is no part."""
    found = json.loads(json.dumps({key: record.get(key) for key in DECISIVE_KEYS}))
    found["weights"] = re.sub(r"^.* (?=sha256:)|(?<=^imported) from .*", "", found["weights"] or "")
    return found


@dataclass(frozen=True)
class Speed:
    """From JPEG to HDF5, without loading the network. It is kept apart from the features."""

    images_per_second: float
    images: int
    device: str
    precision: str


def write_speed(path: Path, speed: Speed) -> None:
    SPEED.write_json(path, asdict(speed))


def read_speed(path: Path) -> Speed | None:
    return Speed(**SPEED.read_json(path)) if path.is_file() else None
