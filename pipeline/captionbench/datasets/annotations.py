"""What the reader of any annotation format returns."""

from dataclasses import dataclass
from typing import Literal

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True)
class Annotations:
    """Captions and splits by image name, as the files give them. `splits` may be empty."""

    format: str
    file: str
    captions: dict[str, list[str]]
    splits: dict[str, Split]
