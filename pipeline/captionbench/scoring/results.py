"""What is stored of one cell (an encoder, a decoder and a seed) once it is scored."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from captionbench.core.errors import UserError
from captionbench.core.storage import StoredFormat, as_cell, renamed_when_whole

RESULT = StoredFormat("result", 1)
STATISTICS, STATISTICS_FILE = StoredFormat("statistics", 1), "statistics.safetensors"
ATTENTION, ATTENTION_FILE = StoredFormat("attention", 1), "attention.safetensors"
DECIMALS = 3  # of a score in a table
WordMaps = tuple[Sequence[str], np.ndarray]  # a caption's words, and (words, regions)


@dataclass(frozen=True)
class CellResult:
    """`scores` has the metrics and `val_cider`. The other fields say how they were made."""

    scores: dict[str, float]
    decoder_params: int
    split: str
    features: dict[str, Any]
    model: dict[str, Any]
    training: dict[str, Any]
    search: dict[str, Any]
    scorer: dict[str, str]


def write_result(path: Path, result: CellResult) -> None:
    RESULT.write_json(path, asdict(result))


def read_result(path: Path) -> CellResult:
    return CellResult(**RESULT.read_json(path))


@dataclass(frozen=True)
class Statistics:
    """For each metric, a row an image. `val_cider` has a row for each of `val_images`."""

    images: list[str]
    rows: dict[str, np.ndarray]
    val_images: list[str] = field(default_factory=list)

    def images_of(self, key: str) -> list[str]:
        return self.val_images if key == "val_cider" else self.images


def write_statistics(path: Path, statistics: Statistics) -> None:
    description = {"images": statistics.images, "val_images": statistics.val_images}
    _write(path, STATISTICS, description, statistics.rows)


def read_statistics(path: Path) -> Statistics:
    description, rows = _read(path, STATISTICS)
    return Statistics(description["images"], rows, description["val_images"])


def write_attention(path: Path, maps: Mapping[str, WordMaps]) -> None:
    """As bytes, with 255 for each word's largest weight."""
    weights = np.nan_to_num(np.concatenate([weights for _, weights in maps.values()]))
    scaled = 255 * weights / weights.max(axis=1, keepdims=True).clip(min=1e-12)
    words = [[image, words] for image, (words, _) in maps.items()]
    _write(path, ATTENTION, {"words": words}, {"weights": scaled.round().astype(np.uint8)})


def read_attention(path: Path) -> dict[str, WordMaps]:
    description, arrays = _read(path, ATTENTION)
    ends = np.cumsum([len(words) for _, words in description["words"]])
    parts = zip(description["words"], np.split(arrays["weights"], ends[:-1]), strict=True)
    return {image: (words, weights) for (image, words), weights in parts}


def _write(
    path: Path, kind: StoredFormat, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    metadata = {"captionbench": json.dumps({**kind.header, **description})}
    contiguous = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
    with renamed_when_whole(path) as partial:
        partial.write_bytes(save(contiguous, metadata))


def _read(path: Path, kind: StoredFormat) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with safe_open(path, framework="numpy") as file:
            description = json.loads((file.metadata() or {}).get("captionbench", "{}"))
            kind.check(description, path)
            return description, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, ValueError) as error:
        raise kind.unreadable(path, error) from error


def write_per_image(path: Path, per_image: Mapping[str, Mapping[str, float]]) -> None:
    keys = list(next(iter(per_image.values())))
    try:
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["image_id", *keys])
            for image, values in per_image.items():
                writer.writerow([as_cell(image), *(round(values[key], 6) for key in keys)])
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror}. Choose another file."
        ) from None
