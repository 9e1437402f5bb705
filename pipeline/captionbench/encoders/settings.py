"""The `extract` section of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from captionbench.core.settings import Auto, Precision, check_range
from captionbench.datasets.views import Views

Resize = Literal["squash", "pad", "crop"]
ExtractPrecision = Literal[Precision, "int8"]


@dataclass(frozen=True)
class ExtractSettings:
    weights: str = "pretrained"
    resize: Resize = "squash"
    size: int | Auto = "auto"
    grid: int = 7
    precision: ExtractPrecision = "auto"
    views: Views = "none"

    def __post_init__(self) -> None:
        check_range("extract.size", self.size, 32, 2048)
        check_range("extract.grid", self.grid, 1, 64)

    @property
    def weights_on_disk(self) -> bool:
        return self.weights not in ("pretrained", "random")

    def located(self, resolve: Callable[[str], Path]) -> Self:
        """With its path made absolute."""
        return replace(self, weights=str(resolve(self.weights))) if self.weights_on_disk else self
