"""How fast an extraction ran. It depends on the machine, so it is kept apart from the features."""

from dataclasses import asdict, dataclass
from pathlib import Path

from captionbench.core.storage import StoredFormat

SPEED = StoredFormat("speed", 1)


@dataclass(frozen=True)
class Speed:
    """From JPEG to HDF5, without loading the network."""

    images_per_second: float
    images: int
    device: str
    precision: str


def write_speed(path: Path, speed: Speed) -> None:
    SPEED.write_json(path, asdict(speed))


def read_speed(path: Path) -> Speed | None:
    return Speed(**SPEED.read_json(path)) if path.is_file() else None
