"""Rows that a metric which sees the photo may favour, as their encoder is that metric's own."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from captionbench.scoring.registry import checkpoints_of

ON_OWN_JUDGE = (
    'A row marked "judge\'s own" has the encoder that a photo metric judges with, or a close '
    "relative of it. That metric may favour it."
)


def is_judges_own(features: Mapping[str, Any], scores: Mapping[str, float]) -> bool:
    """By the parts of their names, since timm and the hub spell one checkpoint differently."""
    own = _parts(f"{features.get('encoder')} {features['weights']}")
    judges = (_parts(PurePath(name).name) for key in scores for name in checkpoints_of(key)[:1])
    return any(judge <= own for judge in judges)


def _parts(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower().replace("siglip2", "siglip v2")))
