"""What is stored of one cell (an encoder, a decoder and a seed) once it is scored."""

import csv
import json
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from captionbench.core.storage import StoredFormat, as_cell, link_or_copy, renamed_when_whole

RESULT = StoredFormat("result", 1)
STATISTICS, STATISTICS_FILE = StoredFormat("statistics", 1), "statistics.safetensors"
ATTENTION, ATTENTION_FILE = StoredFormat("attention", 1), "attention.safetensors"
DECIMALS = 3  # of a score in a table
MOST_FINDINGS = 8
Findings = dict[str, list[list[str]]]  # by metric, some words for each image
WordMaps = tuple[Sequence[str], np.ndarray]  # a caption's words, and (words, regions)


@dataclass(frozen=True)
class CellResult:
    """`scores` has the metrics, and `val_cider` unless an outside file has no such captions.

    The other fields say how they were made.
    """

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
    findings: Findings = field(default_factory=dict)

    def images_of(self, key: str) -> list[str]:
        return self.val_images if key == "val_cider" else self.images

    def without(self, images: Container[str]) -> "Statistics":
        """Of the scored split's other images, with no `val_cider` and no findings."""
        kept = [place for place, image in enumerate(self.images) if image not in images]
        rows = {key: own[kept] for key, own in self.rows.items() if key != "val_cider"}
        return Statistics([self.images[place] for place in kept], rows)


def write_statistics(path: Path, statistics: Statistics) -> None:
    description = {"images": statistics.images, "val_images": statistics.val_images}
    _write(path, STATISTICS, {**description, "findings": statistics.findings}, statistics.rows)


def read_statistics(path: Path) -> Statistics:
    description, rows = _read(path, STATISTICS)
    findings = description.get("findings", {})
    return Statistics(description["images"], rows, description["val_images"], findings)


def commonest(findings: Iterable[Iterable[str]]) -> dict[str, int]:
    """Of one metric's findings, with the number of images that have each."""
    counts = Counter(word for words in findings for word in dict.fromkeys(words))
    return dict(counts.most_common(MOST_FINDINGS))


def write_attention(path: Path, maps: Mapping[str, WordMaps]) -> None:
    """As bytes, with 255 for each word's largest weight."""
    weights = np.nan_to_num(np.concatenate([weights for _, weights in maps.values()]))
    scaled = 255.0 * weights / weights.max(axis=1, keepdims=True).clip(min=1e-12)
    words = [[image, words] for image, (words, _) in maps.items()]
    _write(path, ATTENTION, {"words": words}, {"weights": scaled.round().astype(np.uint8)})


def read_attention(path: Path) -> dict[str, WordMaps]:
    description, arrays = _read(path, ATTENTION)
    ends = np.cumsum([len(words) for _, words in description["words"]])
    parts = zip(description["words"], np.split(arrays["weights"], ends[:-1]), strict=True)
    return {image: (words, weights) for (image, words), weights in parts}


def join_attention(parts: Sequence[Path], path: Path) -> None:
    if len(parts) == 1:
        link_or_copy(parts[0], path)
    else:
        write_attention(path, {i: own for part in parts for i, own in read_attention(part).items()})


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
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image_id", *keys])
        for image, values in per_image.items():
            writer.writerow([as_cell(image), *(round(values[key], 6) for key in keys)])
