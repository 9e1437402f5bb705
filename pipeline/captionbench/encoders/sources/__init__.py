"""One module per library of networks. Each has `build(request)` and `address(model)`."""

from types import ModuleType

from captionbench.encoders.catalogue import Source
from captionbench.encoders.sources import hub_models, polynet, timm_models, torchvision_models


def source_module(source: Source) -> ModuleType:
    return {
        "timm": timm_models,
        "torchvision": torchvision_models,
        "pretrainedmodels": polynet,
        "transformers": hub_models,
    }[source]
