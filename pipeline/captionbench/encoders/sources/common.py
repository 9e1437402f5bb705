"""What a source is asked for, and what it answers."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torch import Tensor, nn

from captionbench.core.errors import some_of
from captionbench.encoders.backbone import Backbone
from captionbench.encoders.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing

# torchvision's own DenseNet files have `norm.1` for `norm1`.
_OLD_DENSENET = re.compile(r"(denselayer\d+\.(?:norm|conv))\.(?=[12]\.)")


@dataclass(frozen=True)
class Request:
    """`size` is None for the network's own."""

    model: str
    weights: Literal["pretrained", "random"] | Path
    size: int | None
    grid: int


@dataclass(frozen=True)
class Built:
    """`tag` and `top5_error` are those of the pretrained weights, whichever were loaded."""

    backbone: Backbone
    tag: str
    top5_error: float | None
    own_size: int
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    fixed: Preprocessing | None = None  # a plug-in's own, which no setting changes


def read_checkpoint(file: Path) -> dict[str, Tensor]:
    """Tensors only, so no code in the file runs. Training wrappers' keys and prefixes are shed."""
    from timm.models import load_state_dict

    state = load_state_dict(str(file), weights_only=True)
    return {_OLD_DENSENET.sub(r"\1", key): value for key, value in state.items()}


def load_checked(network: nn.Module, state: dict[str, Tensor], heads: Collection[str]) -> None:
    """Load all of a network but its `heads`, which make no features and may be of any shape."""

    def in_a_head(key: str) -> bool:
        return any(key.startswith(f"{head}.") for head in heads)

    merged = network.state_dict()  # which carries the layers' versions; MNASNet insists on them
    needed = [key for key in merged if not in_a_head(key) and "num_batches_tracked" not in key]
    if missing := [key for key in needed if key not in state]:
        raise ValueError(f"it lacks {some_of(missing, 3)}")
    if surplus := [key for key in state if key not in merged and not in_a_head(key)]:
        raise ValueError(f"the network has no {some_of(surplus, 3)}")
    for key, value in state.items():
        if key in merged and (value.shape == merged[key].shape or not in_a_head(key)):
            merged[key] = value
    network.load_state_dict(merged)
