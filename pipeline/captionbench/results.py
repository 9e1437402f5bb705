"""What is stored of one cell (an encoder, a decoder and a seed) once it is scored."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from captionbench.storage import StoredFormat

RESULT = StoredFormat("result", 1)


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
