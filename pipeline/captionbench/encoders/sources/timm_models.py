"""Any model of timm."""

from typing import Any

import timm
from torch import Tensor

from captionbench.core.errors import UserError
from captionbench.encoders.backbone import Backbone, tokens_as_map
from captionbench.encoders.catalogue import TOP5_ERROR
from captionbench.encoders.checkpoint_files import State, plain_names
from captionbench.encoders.sources.common import BuildRequest, Built

MOST_CLASS_TOKENS = 2


class TimmBackbone(Backbone):
    def map_and_pooled(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.network.forward_features(images)
        pooled = self.network.forward_head(features, pre_logits=True)
        if pooled.ndim == 4:  # a classifier that is a convolution
            pooled = pooled.mean((2, 3))
        return self._as_map(features, images), pooled

    def _as_map(self, features: Tensor | list[Tensor], images: Tensor) -> Tensor:
        """From any of the layouts that timm's families return."""
        # A few families return several outputs, or class tokens alone, and need a second pass.
        unusual = not isinstance(features, Tensor) or (
            features.ndim == 3 and features.shape[1] <= MOST_CLASS_TOKENS
        )
        if unusual and hasattr(self.network, "forward_intermediates"):
            return self.network.forward_intermediates(images, indices=1, intermediates_only=True)[0]
        if not isinstance(features, Tensor):  # tokens of each branch
            features = max(features, key=lambda branch: branch.shape[-1])
        if features.ndim == 4:
            width = self.network.num_features
            channels_last = getattr(self.network, "output_fmt", None) == "NHWC" or (
                features.shape[1] != width and features.shape[3] == width
            )
            return features.permute(0, 3, 1, 2) if channels_last else features
        if features.ndim != 3:
            raise UserError("This encoder gives no features per region. Choose another encoder.")
        return tokens_as_map(features, getattr(self.network, "num_prefix_tokens", 0))


def build(request: BuildRequest) -> Built:
    options: dict[str, Any] = {}
    known = timm.models.get_pretrained_cfg(request.model)
    if known and known.fixed_input_size and request.size not in (None, known.input_size[-1]):
        options["img_size"] = request.size
    if request.state is not None:
        network = _from_state(request.model, plain_names(request.state), options)
    else:
        network = timm.create_model(request.model, request.weights == "pretrained", **options)
    config = network.pretrained_cfg
    tag = ".".join(filter(None, [config["architecture"], config.get("tag")]))
    return Built(
        TimmBackbone(network, request.grid),
        tag,
        TOP5_ERROR.get(tag),
        config["input_size"][-1],
        config["interpolation"],
        tuple(config["mean"]),
        tuple(config["std"]),
    )


def address(model: str) -> str | None:
    known = timm.models.get_pretrained_cfg(model)
    if known and known.hf_hub_id:
        file = known.hf_hub_filename or "model.safetensors"
        return f"https://huggingface.co/{known.hf_hub_id}/resolve/main/{file}"
    return str(known.url) if known and known.url else None


def _from_state(model: str, state: State, options: dict[str, Any]) -> Any:
    """Through timm's own loader, which also converts torchvision's and other layouts."""

    def create(classes: int | None) -> Any:
        # With the same number of classes on both sides, timm loads strictly.
        head: dict[str, Any] = {} if classes is None else {"num_classes": classes}
        source = {"state_dict": dict(state), "custom_load": False, "label_offset": 0, **head}
        return timm.create_model(model, True, pretrained_cfg_overlay=source, **options, **head)

    try:
        return create(None)
    except RuntimeError:  # A user's own checkpoint often has other classes, or no classifier.
        known = timm.models.get_pretrained_cfg(model)
        heads = known.classifier if known else None
        head_weight = state.get(f"{heads if isinstance(heads, str | None) else heads[0]}.weight")
        return create(0 if head_weight is None else len(head_weight))
