"""Vision models of transformers, named hf:ORG/MODEL. No code from a repository is run."""

import inspect
import re
import shutil
from contextlib import suppress
from math import isqrt
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from PIL import Image
from torch import Tensor

from captionbench.core.errors import UserError, some_of
from captionbench.core.hub import cause_of, from_pretrained, has_language_model, quiet_transformers
from captionbench.core.runtime import make_room_for_a_network
from captionbench.encoders.backbone import Backbone, tokens_as_map
from captionbench.encoders.image_tokens import (
    SIZE_IF_ANY_SERVES,
    PixelLayout,
    takes_any_size,
    tokens_in,
)
from captionbench.encoders.sources.common import BuildRequest, Built

QUERY_COUNTS = ("num_queries", "num_detection_tokens")
# The parts of a detector that only its object queries use.
OF_QUERIES = re.compile("decoder|detection_tokens")


class HubBackbone(Backbone):
    """`network` is the model as published, with any classifier, but with no text model."""

    def __init__(self, network: Any, grid: int, processor: Any, trained_pooler: bool) -> None:
        super().__init__(network, grid)
        self.processor = processor
        self.trained_pooler = trained_pooler
        self.options: dict[str, Any] = {}
        self._tower = _name_of(_vision_tower(network), network)
        self._has_queries = any(getattr(self.tower.config, key, 0) for key in QUERY_COUNTS)

    @property
    def tower(self) -> Any:
        return self.network.get_submodule(self._tower)

    def map_and_pooled(self, images: Tensor) -> tuple[Tensor, ...]:
        return self._read(self.tower(pixel_values=images, **self.options))

    def _read(self, output: Any) -> tuple[Tensor, Tensor]:
        if getattr(output, "ids_restore", None) is not None:
            raise ValueError("it hides random patches")
        hidden = self._without_queries(output) if self._has_queries else output.last_hidden_state
        registers = getattr(self.tower.config, "num_register_tokens", 0)
        feature_map = hidden if hidden.ndim == 4 else tokens_as_map(hidden, registers)
        if self.trained_pooler and getattr(output, "pooler_output", None) is not None:
            return feature_map, output.pooler_output.flatten(1)
        has_class_token = hidden.ndim == 3 and hidden[0].numel() > feature_map[0].numel()
        return feature_map, hidden[:, 0] if has_class_token else feature_map.mean((2, 3))

    def counted_parameters(self) -> int:
        if not self._has_queries:
            return super().counted_parameters()
        named = self.tower.named_parameters()
        return sum(parameter.numel() for name, parameter in named if not OF_QUERIES.search(name))

    def save(self, stem: Path) -> Path:
        state = {
            key: value.contiguous()
            for key, value in self.network.state_dict().items()
            if self.trained_pooler or "pooler." not in key
        }
        with quiet_transformers():
            self.network.save_pretrained(stem, state_dict=state)
            self.processor.save_pretrained(stem)
        for file in stem.glob("*.safetensors"):  # which only their owner may read
            shutil.copymode(stem / "config.json", file)
        return stem

    def _without_queries(self, output: Any) -> Tensor:
        if count := getattr(self.tower.config, "num_detection_tokens", 0):  # after the patches
            return output.last_hidden_state[:, :-count]
        hidden = getattr(output, "encoder_last_hidden_state", None)
        hidden = hidden[-1] if isinstance(hidden, list | tuple) else hidden  # the coarsest level
        if hidden is None or (hidden.ndim == 3 and isqrt(hidden.shape[1]) ** 2 != hidden.shape[1]):
            raise ValueError("it gives object queries, and no single map of the photo")
        return hidden


class TokenBackbone(HubBackbone):
    """The tower of a vision-language model, with the connector that makes its image tokens."""

    def __init__(self, plain: HubBackbone, size: int) -> None:
        super().__init__(plain.network, plain.grid, plain.processor, plain.trained_pooler)
        self.layout = PixelLayout(plain.processor, size)
        with torch.no_grad():
            self.token_shape = tuple(self.map_and_pooled(torch.ones(1, 3, size, size))[2].shape[1:])

    def map_and_pooled(self, images: Tensor) -> tuple[Tensor, ...]:
        model = self.network.base_model
        if takes_any_size(self.processor):  # Its tower has the connector inside.
            tokens = tokens_in(model.get_image_features(**self.layout(images)), len(images))
            return tokens_as_map(tokens), tokens.mean(dim=1), tokens
        # The tower runs as for any other encoder, and the model is then handed its output.
        output = self.tower(pixel_values=images, output_hidden_states=True)
        feature_map, pooled = self._read(output)
        inputs = self.layout(images.new_ones(images.shape))  # It would skip zeros, as padding.
        with patch.object(self.tower, "forward", lambda *_, **__: output):
            return feature_map, pooled, tokens_in(model.get_image_features(**inputs), len(images))

    def counted_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.tower.parameters())


def build(request: BuildRequest) -> Built:
    import transformers

    place = str(request.weights) if isinstance(request.weights, Path) else request.model
    make_room_for_a_network()
    with quiet_transformers():
        network, missing = _load(place, request)
        processor = from_pretrained(transformers.AutoImageProcessor, place, request.revision)
        size, mean, std = _observe(processor, request.model)
        trained_pooler = not any("pooler." in key for key in missing)
        backbone = HubBackbone(network.eval(), request.grid, processor, trained_pooler)
        has_connector = all("pooler." in key for key in missing)
        suits_connector = request.size in (None, size) or takes_any_size(processor)
        if has_language_model(network.config.to_dict()):
            with suppress(Exception):  # of the model's own code. It still serves other decoders.
                if has_connector and suits_connector:
                    backbone = TokenBackbone(backbone, request.size or size)
            if not backbone.token_shape:
                _drop_text_model(network)
        if request.size not in (None, size) and _takes(backbone.tower, "interpolate_pos_encoding"):
            backbone.options = {"interpolate_pos_encoding": True}
        if not backbone.eval().token_shape:  # which was found by running it
            _try_out(backbone, request.model, request.size or size)
    tag = f"{request.model}@{request.revision[:12]}" if request.revision else request.model
    resampling = Image.Resampling(int(getattr(processor, "resample", None) or 2)).name.lower()
    return Built(backbone, tag, None, size, resampling, mean, std)


def address(model: str) -> str:
    return f"https://huggingface.co/{model}"


def _load(place: str, request: BuildRequest) -> tuple[Any, list[str]]:
    """The network, and the tensors of its pooler and its connector that the files lack."""
    import transformers

    config = from_pretrained(transformers.AutoConfig, place, request.revision)
    # The published class, since AutoModel drops a classifier and adds a pooler of random weights.
    if config.architectures:
        kind: Any = getattr(transformers, config.architectures[0], None)
    else:
        kind = transformers.MODEL_MAPPING.get(type(config), None)
        kind = kind[0] if isinstance(kind, tuple) else kind
    if kind is None:
        raise _unusable(request.model, "transformers lacks its class")

    def start(network: Any, *arguments: Any, **options: Any) -> None:
        # This comes before any weights are read, so a language model takes no memory.
        kind.__init__(network, *arguments, **options)
        if has_language_model(config.to_dict()):
            _drop_parts(network, network.get_decoder(), network.get_output_embeddings())
        elif _takes(_vision_tower(network), "pixel_values"):
            _drop_text_model(network)
        else:
            raise _unusable(request.model, "it is not an image encoder")

    # transformers looks up how to read and write a model by its class's name and module.
    seeing: Any = type(kind.__name__, (kind,), {"__init__": start, "__module__": kind.__module__})
    if request.weights == "random":
        return seeing(config).float(), []
    options = {"dtype": torch.float32, "output_loading_info": True, "ignore_mismatched_sizes": True}
    network, report = from_pretrained(seeing, place, request.revision, **options)
    missing = sorted(report["missing_keys"])
    needed = (
        _name_of(_vision_tower(network), network) if has_language_model(config.to_dict()) else ""
    )
    untrained = [key for key in missing if key.startswith(needed) and "pooler." not in key]
    untrained += sorted(f"{key} of shape {list(to)}" for key, _, to in report["mismatched_keys"])
    if untrained and request.weights == "pretrained":
        raise _unusable(request.model, f"its files lack {some_of(untrained, 3)}")
    if untrained:
        raise ValueError(f"it lacks {some_of(untrained, 3)}")
    return network, missing


def _vision_tower(model: Any) -> Any:
    """The part that takes pixels and no text, without any head."""
    from transformers import PreTrainedModel

    if (patchwise := getattr(getattr(model, "base_model", None), "visual", None)) is not None:
        return patchwise
    parts = [getattr(model, name, None) for name in ("vision_model", "base_model")]
    if _takes_text(model) or not _takes(model, "pixel_values"):
        parts += (part for part in model.modules() if isinstance(part, PreTrainedModel))
    seeing = (part for part in parts if part not in (None, model) and _takes(part, "pixel_values"))
    return model if (inner := next(seeing, None)) is None else _vision_tower(inner)


def _drop_text_model(network: Any) -> None:
    """Of a model of images and text, only the tower and the modules that hold it are left."""
    tower = _vision_tower(network)
    is_joint = hasattr(network.config, "text_config") or _takes_text(network)
    if not is_joint or tower is network.base_model:
        return
    holder = network
    for kept in _name_of(tower, network).split("."):
        _drop(holder, {*holder._modules, *holder._parameters, *holder._buffers} - {kept})
        holder = getattr(holder, kept)


def _drop_parts(network: Any, *parts: Any) -> None:
    for holder, _, name in [_name_of(part, network).rpartition(".") for part in parts]:
        _drop(network.get_submodule(holder), {name})


def _drop(holder: Any, names: set[str]) -> None:
    for own in (holder._modules, holder._parameters, holder._buffers):
        own.update(dict.fromkeys(own.keys() & names))
    holder.all_tied_weights_keys, holder._tied_weights_keys = {}, None
    holder._is_hf_initialized = True  # or its class would look for what is gone


def _name_of(part: Any, network: Any) -> str:
    return next(name for name, module in network.named_modules() if module is part)


def _takes(module: Any, argument: str) -> bool:
    return argument in inspect.signature(module.forward).parameters


def _takes_text(module: Any) -> bool:
    return _takes(module, "input_ids") or _takes(module, "decoder_input_ids")


def _observe(processor: Any, model: str) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """Size, mean and deviation, from its output for plain colours: its settings have no schema."""
    if takes_any_size(processor):
        return SIZE_IF_ANY_SERVES, tuple(processor.image_mean), tuple(processor.image_std)
    photos = [Image.new("RGB", (256, 256), colour) for colour in ("black", "white", "red")]
    outputs = [processor(images=[photo], return_tensors="pt")["pixel_values"] for photo in photos]
    if outputs[0].ndim < 4 or outputs[0].shape[-3] != 3:
        raise _unusable(model, "it does not take plain RGB images")
    # Some cut a photo into tiles, and the tower takes one at a time.
    pixels = torch.stack([tiles.flatten(0, -4)[0] for tiles in outputs])
    black, white, red = pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2].double()
    std = 1 / (white - black)
    if ((red - black) * std).round().tolist() != [1, 0, 0]:
        raise _unusable(model, "it does not take its colours in the order red, green, blue")
    mean, deviation = (tuple(part.round(decimals=6).tolist()) for part in (-black * std, std))
    return min(pixels.shape[2:]), mean, deviation


@torch.no_grad()
def _try_out(backbone: HubBackbone, model: str, size: int) -> None:
    """No signature shows whether a model needs text, frames or a mask as well."""
    try:
        backbone(torch.zeros(1, 3, size, size))
    except Exception as error:
        raise _unusable(
            model,
            f"it gives no regions for a photo of {size} pixels alone ({cause_of(error)})",
            "If the size is at fault, change extract.size. Or choose",
        ) from error


def _unusable(model: str, cause: str, advice: str = "Choose") -> UserError:
    return UserError(
        f"hf:{model} cannot serve as an encoder: {cause}. {advice} another; timm may have the "
        "same network."
    )
