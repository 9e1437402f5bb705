"""Rows that are not trained here: a file of captions, or a ready-made captioner."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from captionbench.core.settings import Between

OUTSIDE = "outside"  # stands for the decoder in such a row


@dataclass(frozen=True)
class CaptionFiles:
    """Several files are runs of one system, such as its seeds. `speed` is in photos a second."""

    captions: str | tuple[str, ...]
    image_column: str = "auto"
    caption_column: str = "auto"
    parameters: Annotated[int | None, Between(1e-9, 1e15)] = None
    speed: Annotated[float | None, Between(1e-9, 1e15)] = None

    @property
    def files(self) -> tuple[str, ...]:
        return (self.captions,) if isinstance(self.captions, str) else self.captions


@dataclass(frozen=True)
class ReadyMade:
    """A Hugging Face model that writes about a photo. `processor` has options for its processor."""

    captioner: str
    prompt: str | None = None
    max_tokens: Annotated[int, Between(1, 1000)] = 64
    processor: dict[str, Any] = field(default_factory=dict)

    @property
    def checkpoint(self) -> str:
        return re.sub("^hf[:/]", "", self.captioner)


def describe_outside(source: str, parameters: int | None, how: Mapping[str, Any]) -> dict[str, Any]:
    """As `CaptionModel.description`. The whole model counts as the encoder."""
    return {
        "decoder_params": 0,
        "features": {"weights": source, "parameters": parameters, "top5_error": None},
        "model": {"decoder": OUTSIDE, **how},
        "training": {},
    }
