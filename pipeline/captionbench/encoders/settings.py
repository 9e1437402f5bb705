"""The `extract` section of the parameters."""

from dataclasses import dataclass
from typing import Literal

from captionbench.settings import Auto, Precision, check_range

Resize = Literal["squash", "pad", "crop"]


@dataclass(frozen=True)
class ExtractSettings:
    weights: str = "pretrained"
    resize: Resize = "squash"
    size: int | Auto = "auto"
    grid: int = 7
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        check_range("extract.size", self.size, 32, 2048)
        check_range("extract.grid", self.grid, 1, 64)

    @property
    def weights_in_folder(self) -> bool:
        return self.weights not in ("pretrained", "random")
