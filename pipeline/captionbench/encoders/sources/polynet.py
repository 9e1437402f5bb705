"""PolyNet, whose layers come from the package pretrainedmodels.

Its loader is not used, since it fetches weights over plain HTTP and loads them unchecked.
"""

import warnings
from pathlib import Path

import torch
from torch import Tensor

from captionbench.core.storage import file_digest
from captionbench.encoders.backbone import Backbone
from captionbench.encoders.catalogue import CATALOGUE, TOP5_ERROR
from captionbench.encoders.checkpoint_files import main_set
from captionbench.encoders.sources.common import BuildRequest, Built, load_checked

ADDRESS = "https://data.lip6.fr/cadene/pretrainedmodels/polynet-f71d82a5.pth"
SHA256_START = "f71d82a5"  # all that its publisher gives


class PolyNetBackbone(Backbone):
    def map_and_pooled(self, images: Tensor) -> tuple[Tensor, Tensor]:
        feature_map = self.network.features(images)
        return feature_map, feature_map.mean((2, 3))


def build(request: BuildRequest) -> Built:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of its other networks' dated code
        from pretrainedmodels.models.polynet import PolyNet

    network = PolyNet()
    if request.weights != "random":
        state = main_set(_download()).state if request.state is None else request.state
        load_checked(network, state, heads=["last_linear"])
    backbone = PolyNetBackbone(network, request.grid)
    return Built(backbone, request.model, TOP5_ERROR[request.model], CATALOGUE["polynet"].size)


def address(model: str) -> str:
    return ADDRESS


def _download() -> Path:
    file = Path(torch.hub.get_dir(), "checkpoints", ADDRESS.rpartition("/")[2])
    if not file.is_file():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(ADDRESS, str(file), SHA256_START)
    # Again, since pretrainedmodels leaves its own unchecked downloads in the same place.
    if not file_digest(file).startswith(SHA256_START):
        raise ValueError(f"{file} does not have the published checksum; delete it")
    return file
