"""The `extract` section of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, Self

from captionbench.core.settings import Auto, Between, Precision
from captionbench.datasets.views import Views

Resize = Literal["squash", "pad", "crop"]
ExtractPrecision = Literal[Precision, "int8"]
# `fastest` is `auto`, after int8 has been tried and held to the same standard as bf16.
AskedPrecision = Literal[ExtractPrecision, "fastest"]


@dataclass(frozen=True)
class ExtractSettings:
    weights: str = "pretrained"
    resize: Resize = "squash"
    size: Annotated[int | Auto, Between(32, 2048)] = "auto"
    grid: Annotated[int, Between(1, 64)] = 7
    precision: ExtractPrecision = "auto"
    views: Views = "none"

    @property
    def weights_on_disk(self) -> bool:
        return self.weights not in ("pretrained", "random")

    def located(self, resolve: Callable[[str], Path]) -> Self:
        """With its path made absolute."""
        return replace(self, weights=str(resolve(self.weights))) if self.weights_on_disk else self
