"""Vision models of transformers, named hf:ORG/MODEL. No code from a repository is run."""

import inspect
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from captionbench.core.errors import UserError, some_of
from captionbench.encoders.backbone import Backbone, tokens_as_map
from captionbench.encoders.sources.common import Built, Request


class HubBackbone(Backbone):
    """`network` is the model as published, with any classifier or text encoder."""

    def __init__(self, network: Any, grid: int, processor: Any, trained_pooler: bool) -> None:
        super().__init__(network, grid)
        self.processor = processor
        self.trained_pooler = trained_pooler
        self.options: dict[str, Any] = {}

    def map_and_pooled(self, images: Tensor) -> tuple[Tensor, Tensor]:
        tower = _vision_tower(self.network)
        output = tower(pixel_values=images, **self.options)
        hidden = output.last_hidden_state
        registers = getattr(tower.config, "num_register_tokens", 0)
        feature_map = hidden if hidden.ndim == 4 else tokens_as_map(hidden, registers)
        if self.trained_pooler and getattr(output, "pooler_output", None) is not None:
            return feature_map, output.pooler_output.flatten(1)
        has_class_token = hidden.ndim == 3 and hidden[0].numel() > feature_map[0].numel()
        return feature_map, hidden[:, 0] if has_class_token else feature_map.mean((2, 3))

    def counted_parameters(self) -> int:
        with_text = hasattr(self.network.config, "text_config")
        counted = _vision_tower(self.network) if with_text else self.network
        return sum(parameter.numel() for parameter in counted.parameters())

    def save(self, stem: Path) -> Path:
        state = {
            key: value.contiguous()
            for key, value in self.network.state_dict().items()
            if self.trained_pooler or "pooler." not in key
        }
        self.network.save_pretrained(stem, state_dict=state)
        self.processor.save_pretrained(stem)
        return stem


def build(request: Request) -> Built:
    import transformers

    place = str(request.weights) if isinstance(request.weights, Path) else request.model
    config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
    # The published class, since AutoModel drops a classifier and adds a pooler of random weights.
    kind: Any = getattr(transformers, (config.architectures or [""])[0] or "AutoModel", None)
    if kind is None or hasattr(config, "mask_ratio"):
        raise _unusable(request.model, "transformers lacks its class, or it hides random patches")
    missing: list[str] = []
    if request.weights == "random":
        network = getattr(kind, "from_config", kind)(config).float()
    else:
        network, report = kind.from_pretrained(place, dtype=torch.float32, output_loading_info=True)
        missing = sorted(report["missing_keys"])
    if untrained := [key for key in missing if "pooler." not in key]:
        raise ValueError(f"it lacks {some_of(untrained, 3)}")
    arguments = inspect.signature(_vision_tower(network).forward).parameters
    if "pixel_values" not in arguments:
        raise _unusable(request.model, "it is not an image encoder")

    processor = transformers.AutoImageProcessor.from_pretrained(place, trust_remote_code=False)
    size, mean, std = _observe(processor, request.model)
    backbone = HubBackbone(network, request.grid, processor, trained_pooler=not missing)
    if request.size not in (None, size) and "interpolate_pos_encoding" in arguments:
        backbone.options = {"interpolate_pos_encoding": True}
    tag = request.model
    if request.weights == "pretrained":  # The hub's cache names a folder by its commit.
        tag += (
            "@" + Path(str(transformers.utils.cached_file(place, "config.json"))).parent.name[:12]
        )
    resampling = Image.Resampling(int(getattr(processor, "resample", None) or 2)).name.lower()
    return Built(backbone, tag, None, size, resampling, mean, std)


def address(model: str) -> str:
    return f"https://huggingface.co/{model}"


def _vision_tower(network: Any) -> Any:
    for holder in (network, network.base_model):
        if hasattr(holder, "vision_model"):
            return holder.vision_model
    return network.base_model


def _observe(processor: Any, model: str) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """Size, mean and deviation, from its output for plain colours: its settings have no schema."""
    photos = [Image.new("RGB", (256, 256), colour) for colour in ("black", "white", "red")]
    pixels = processor(images=photos, return_tensors="pt")["pixel_values"]
    if pixels.ndim != 4 or pixels.shape[1] != 3:
        raise _unusable(model, "it does not take plain RGB images")
    black, white, red = pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2].double()
    std = 1 / (white - black)
    if ((red - black) * std).round().tolist() != [1, 0, 0]:
        raise _unusable(model, "it does not take its colours in the order red, green, blue")
    mean, deviation = (tuple(part.round(decimals=6).tolist()) for part in (-black * std, std))
    return min(pixels.shape[2:]), mean, deviation


def _unusable(model: str, cause: str) -> UserError:
    return UserError(
        f"hf:{model} cannot serve as an encoder: {cause}. Choose another; timm may have the "
        "same network."
    )
