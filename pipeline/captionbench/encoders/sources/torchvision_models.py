"""Any classifier of torchvision. They share no method that gives features, so hooks take them."""

import warnings
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn
from torchvision import models

from captionbench.encoders.backbone import Backbone, tokens_as_map
from captionbench.encoders.sources.common import BuildRequest, Built, load_checked

# In a network without `avgpool`, the first of these that it has puts out the last feature map.
LAST_STAGES = ("conv5", "layers", "features", "encoder", "blocks")
AUXILIARY_HEADS = ("aux1", "aux2", "AuxLogits")


class TorchvisionBackbone(Backbone):
    def map_and_pooled(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps: list[Tensor] = []
        pooled: list[Tensor] = []
        with ExitStack() as hooks:
            if hasattr(self.network, "avgpool"):
                hook = self.network.avgpool.register_forward_pre_hook(
                    lambda _, inputs: maps.append(inputs[0])
                )
            else:
                hook = self._last_stage().register_forward_hook(
                    lambda _, _inputs, output: maps.append(output)
                )
            hooks.enter_context(hook)
            classifier = self.network.get_submodule(_classifier_name(self.network))
            hooks.enter_context(
                classifier.register_forward_pre_hook(lambda _, inputs: pooled.append(inputs[0]))
            )
            self.network(images)
        feature_map = tokens_as_map(maps[0], 1) if maps[0].ndim == 3 else maps[0]
        # SqueezeNet's classifier is a convolution.
        return feature_map, pooled[0].mean((2, 3)) if pooled[0].ndim == 4 else pooled[0]

    def _last_stage(self) -> nn.Module:
        name = next(name for name in LAST_STAGES if hasattr(self.network, name))
        stage = getattr(self.network, name)
        return stage[-1] if isinstance(stage, nn.ModuleList) else stage


def build(request: BuildRequest) -> Built:
    name, weights = _name_and_weights(request.model)
    transform = weights.transforms()
    own_size = transform.crop_size[0]
    pretrained = request.weights == "pretrained"
    options: dict[str, Any] = {}
    if name in ("googlenet", "inception_v3"):  # as their weights were trained, and counted
        options = {"aux_logits": True, "transform_input": True, "init_weights": False}
    if name.startswith("vit_") and not pretrained:
        options = {"image_size": request.size or own_size}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "auxiliary heads")
        network = models.get_model(name, weights=weights if pretrained else None, **options)
    if request.state is not None:
        heads = (_classifier_name(network), *AUXILIARY_HEADS)
        load_checked(network, request.state, heads)
    accuracy = weights.meta.get("_metrics", {}).get("ImageNet-1K", {}).get("acc@5")
    return Built(
        TorchvisionBackbone(network, request.grid),
        f"{name}.{weights.name}",
        accuracy and round(100 - accuracy, 3),
        own_size,
        transform.interpolation.value,
        tuple(transform.mean),
        tuple(transform.std),
    )


def address(model: str) -> str:
    return _name_and_weights(model)[1].url


def _name_and_weights(model: str) -> tuple[str, Any]:
    name, _, tag = model.partition(".")
    return name, models.get_model_weights(name)[tag or "DEFAULT"]


def _classifier_name(network: nn.Module) -> str:
    modules = network.named_modules()
    return [name for name, module in modules if isinstance(module, nn.Linear | nn.Conv2d)][-1]
