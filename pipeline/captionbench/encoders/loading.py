"""Build an encoder from its name, with the weights that were asked for and no others."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import timm
import torch

from captionbench.encoders.backbone import Backbone
from captionbench.encoders.preprocessing import Preprocessing
from captionbench.encoders.registry import TOP5_ERROR, check_encoder, find_weight_file, timm_name
from captionbench.encoders.settings import ExtractSettings
from captionbench.errors import UserError
from captionbench.storage import file_digest


@dataclass(frozen=True)
class Encoder:
    """`record` says which network, weights and preprocessing these are."""

    backbone: Backbone
    preprocessing: Preprocessing
    record: dict[str, Any]


def load_encoder(name: str, settings: ExtractSettings | None = None) -> Encoder:
    settings = settings or ExtractSettings()
    check_encoder(name)
    options: dict[str, Any] = {}
    known = timm.models.get_pretrained_cfg(timm_name(name))
    if settings.size != "auto" and known and known.fixed_input_size:
        options["img_size"] = settings.size

    if settings.weights == "random":
        network, weights = _random_network(name, options), "random"
    elif settings.weights == "pretrained":
        network = _pretrained_network(name, options)
        config = network.pretrained_cfg
        weights = ".".join(filter(None, [config["architecture"], config.get("tag")]))
    else:
        file = find_weight_file(Path(settings.weights), name)
        network = _network_from_file(name, file, options)
        weights = f"{file.name} sha256:{file_digest(file)[:12]}"

    config = network.pretrained_cfg
    own_size = config["input_size"][-1]
    size = own_size if settings.size == "auto" else settings.size
    preprocessing = Preprocessing(
        size, settings.resize, config["interpolation"], tuple(config["mean"]), tuple(config["std"])
    )
    record = {
        "encoder": name,
        "weights": weights,
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "top5_error": TOP5_ERROR.get(weights),
        "preprocessing": asdict(preprocessing),
        "grid": settings.grid,
        "timm": timm.__version__,
        "torch": str(torch.__version__),
    }
    backbone = Backbone(network, settings.grid).eval().requires_grad_(False)
    return Encoder(backbone, preprocessing, record)


def _random_network(name: str, options: dict[str, Any]) -> Any:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return timm.create_model(timm_name(name), pretrained=False, **options)


def _pretrained_network(name: str, options: dict[str, Any]) -> Any:
    try:
        return timm.create_model(timm_name(name), pretrained=True, **options)
    except Exception as error:  # the hub, its HTTP client and timm share no base class
        known = timm.models.get_pretrained_cfg(timm_name(name))
        hub_id = known.hf_hub_id if known else None
        source = f" from https://huggingface.co/{hub_id}" if hub_id else ""
        raise UserError(
            f"The pretrained weights of {name} could not be fetched ({_first_line(error)}). "
            f"Check the network, or save the weights{source} as FOLDER/{name}.safetensors and set "
            "extract.weights=FOLDER. For a trial without weights, set extract.weights=random."
        ) from error


def _network_from_file(name: str, file: Path, options: dict[str, Any]) -> Any:
    source = {"file": str(file), "custom_load": False}
    try:
        return timm.create_model(
            timm_name(name), pretrained=True, pretrained_cfg_overlay=source, **options
        )
    except Exception as error:  # safetensors, pickle and torch share no base class
        raise UserError(
            f"{file} does not hold weights for {name} ({_first_line(error)}). "
            "Replace it with the state dict of that timm model, classifier included."
        ) from error


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
