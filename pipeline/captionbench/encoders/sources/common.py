"""What a source is asked for, and what it answers."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torch import nn

from captionbench.core.errors import some_of
from captionbench.encoders.backbone import Backbone
from captionbench.encoders.checkpoint_files import State, plain_names
from captionbench.encoders.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing


@dataclass(frozen=True)
class BuildRequest:
    """`size` is None for the network's own. `state` has the tensors, if `weights` is a file.

    `revision` is the commit of a model on the hub.
    """

    model: str
    weights: Literal["pretrained", "random"] | Path
    size: int | None
    grid: int
    state: State | None = None
    revision: str | None = None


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


def load_checked(network: nn.Module, state: State, heads: Collection[str]) -> None:
    """Load all of a network but its `heads`, which make no features and may be of any shape."""

    def in_a_head(key: str) -> bool:
        return any(key.startswith(f"{head}.") for head in heads)

    state = plain_names(state)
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
