"""Networks that users register: any module, with a `Preprocessing` or a transform of its own."""

import hashlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace

import torch
from PIL import Image
from torch import Tensor, nn

from captionbench.core.errors import UserError
from captionbench.datasets.photos import Photo, open_photo
from captionbench.encoders.backbone import Backbone, tokens_as_map
from captionbench.encoders.checkpoint_files import plain_names
from captionbench.encoders.preprocessing import Preprocessing
from captionbench.encoders.registry import ENCODERS
from captionbench.encoders.sources.common import BuildRequest, Built


class PluginBackbone(Backbone):
    def map_and_pooled(self, images: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(images)
        regions, pooled = (
            output if isinstance(output, tuple) and len(output) == 2 else (output, None)
        )
        if not isinstance(regions, Tensor) or regions.ndim not in (2, 3, 4):
            raise UserError(
                f"{type(self.network).__name__} must return a map (N, D, height, width), tokens "
                "(N, T, D) or vectors (N, D), alone or in a pair with a pooled vector (N, P)."
            )
        if regions.ndim < 4:
            regions = tokens_as_map(regions) if regions.ndim == 3 else regions[..., None, None]
        return regions, regions.mean((2, 3)) if pooled is None else pooled.flatten(1)


def build(request: BuildRequest) -> Built:
    make = ENCODERS[request.model].load()
    network, preprocessing = make()
    if not isinstance(network, nn.Module):
        raise TypeError(f"it returned a {type(network).__name__} for its module")
    if (state := request.state) is not None:
        # A function that hands out the same layers each time must find them as they were.
        if not set(network.modules()).isdisjoint(make()[0].modules()):
            network = deepcopy(network)
        # Its own tensors may be named as a wrapper's are.
        is_own = state.keys() == network.state_dict().keys()
        network.load_state_dict(state if is_own else plain_names(state))
    if not isinstance(preprocessing, Preprocessing):
        preprocessing = _running(preprocessing)
    tag = f"{request.model}@{_digest_of(network)}"
    backbone = PluginBackbone(network, request.grid)
    return Built(backbone, tag, None, preprocessing.size, fixed=preprocessing)


def address(model: str) -> None:
    return None


def _running(transform: Callable[[Image.Image], Tensor]) -> Preprocessing:
    """A transform such as torchvision's, from an RGB photo to (3, height, width) floats."""

    @dataclass(frozen=True)
    class Transformed(Preprocessing):
        def load(self, path: Photo) -> Tensor:
            return transform(open_photo(path)).float().permute(1, 2, 0)

        def normalise(self, pixels: Tensor) -> Tensor:
            return pixels.permute(0, 3, 1, 2)

    wide, tall = (transform(Image.new("RGB", size)).shape for size in ((320, 240), (240, 320)))
    if wide != tall or len(wide) != 3:
        raise ValueError(f"its transform gives the shapes {tuple(wide)} and {tuple(tall)}")
    # How it fits a photo to the size is not known.
    return replace(Transformed(max(wide[1:]), mean=(), std=()), resize="", interpolation="")  # type: ignore[arg-type]


def _digest_of(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, value in network.state_dict().items():
        digest.update(name.encode())
        digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:12]
