"""Build an encoder from its name, with the weights that were asked for and no others."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args

import torch
import torch.nn.functional as F
from PIL.Image import Resampling
from torch import nn

from captionbench.core.errors import UserError
from captionbench.core.hub import cause_of, hub_revision, whole_revision
from captionbench.core.settings import cast_value
from captionbench.core.storage import content_digest, file_digest
from captionbench.encoders.backbone import Backbone
from captionbench.encoders.checkpoint_files import main_set, unnamed_set
from captionbench.encoders.preprocessing import Preprocessing
from captionbench.encoders.registry import ENCODERS, check_encoder, source_module
from captionbench.encoders.settings import ExtractSettings, Resize
from captionbench.encoders.sources.common import BuildRequest, Built
from captionbench.encoders.weight_files import (
    NoWeights,
    find_weights,
    weight_file_names,
)


@dataclass(frozen=True)
class Encoder:
    """`record` says which network, weights and preprocessing these are."""

    backbone: Backbone
    preprocessing: Preprocessing
    record: dict[str, Any]


def load_encoder(
    name: str, settings: ExtractSettings | None = None, revision: str | None = None
) -> Encoder:
    """`revision` is the commit of an `hf:` model, by default its newest."""
    settings = settings or ExtractSettings()
    size = None if settings.size == "auto" else settings.size
    encoder = _load(name, settings.weights, settings.resize, size, settings.grid, revision)
    if type(own := encoder.preprocessing) is Preprocessing:  # which a plug-in may have filled in
        if own.resize not in get_args(Resize):  # Only then is pydantic needed, for the message.
            cast_value(Resize, own.resize, f"The resize of {name}'s Preprocessing")
        if str(own.interpolation).upper() not in Resampling.__members__:
            raise UserError(
                f"The interpolation of {name}'s Preprocessing is {own.interpolation!r}. Set it to "
                f"one of {', '.join(Resampling.__members__).lower()}."
            )
    return encoder


def load_as_recorded(record: Mapping[str, Any], source: str) -> Encoder:
    """`source` is as `extract.weights`. The size is not held to the range of `extract.size`."""
    resize, size = record["preprocessing"]["resize"], record["preprocessing"]["size"]
    revision = recorded_revision(record) if source in ("pretrained", "random") else None
    is_unnamed = bool(re.search(r" sha256:\w+$", record["weights"]))
    return _load(record["encoder"], source, resize, size, record["grid"], revision, is_unnamed)


def recorded_revision(record: Mapping[str, Any]) -> str | None:
    """Of an `hf:` model that was downloaded. Older records have only its start."""
    if "revision" in record or "transformers" not in record:
        return record.get("revision")
    tag = re.fullmatch(r"(\S+)@([0-9a-f]{12})", record["weights"])
    return whole_revision(tag[1], tag[2]) if tag else None


def _load(
    name: str,
    source: str,
    resize: Resize,
    size: int | None,
    grid: int,
    revision: str | None,
    unnamed: bool = False,
) -> Encoder:
    """`unnamed` takes the set of a checkpoint that a record means if it names none."""
    origin = check_encoder(name)
    plugin = ENCODERS[name].plugin if origin.source == "plugin" else None
    weights = _weights_for(name, source, is_plugin=bool(plugin))
    is_downloaded = origin.source == "transformers" and not isinstance(weights, Path)
    revision = (revision or hub_revision(origin.model)) if is_downloaded else None
    state, set_name = None, ""
    with torch.random.fork_rng(devices=[]), _explaining_failure(name, weights, origin.source):
        if isinstance(weights, Path) and weights.is_file():
            state, set_name = unnamed_set(weights) if unnamed else main_set(weights, not plugin)
        torch.manual_seed(0)
        request = BuildRequest(origin.model, weights, size, grid, state, revision)
        built: Built = source_module(origin.source).build(request)

    backbone = built.backbone.eval().requires_grad_(False)
    preprocessing = built.fixed or Preprocessing(
        size or built.own_size, resize, built.interpolation, built.mean, built.std
    )
    if weights == "random":
        with explaining_bad_size(name, preprocessing.size):
            calibrate_batch_norms(backbone, preprocessing.size)
    record = {
        "encoder": name,
        "weights": built.tag if weights == "pretrained" else _describe(weights, set_name),
        "parameters": backbone.counted_parameters(),
        "top5_error": built.top5_error if weights == "pretrained" else None,
        "preprocessing": asdict(preprocessing),
        "grid": grid,
        **({"image_tokens": list(backbone.token_shape)} if backbone.token_shape else {}),
        **({"revision": revision} if revision else {}),
        origin.source: plugin or version(origin.source),
        "torch": str(torch.__version__),
    }
    return Encoder(backbone, preprocessing, record)


def _weights_for(name: str, source: str, is_plugin: bool) -> Literal["pretrained", "random"] | Path:
    if is_plugin:  # It brings its own, unless it is handed the very file, as after fine-tuning.
        return Path(source) if Path(source).is_file() else "pretrained"
    if source == "pretrained":
        return "pretrained"
    return "random" if source == "random" else find_weights(Path(source), name)


def weights_digest(found: Path) -> str:
    if found.is_file():
        return file_digest(found)
    folder, names = weight_file_names(found)
    return content_digest({name: file_digest(folder / name) for name in names})


@contextmanager
def explaining_bad_size(name: str, size: int) -> Iterator[None]:
    """Around a network's first run."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, AssertionError, ValueError) as error:
        raise UserError(
            f"{name} cannot run on images of {size} pixels ({cause_of(error)}). "
            "Set extract.size to auto, or to a size that the network supports."
        ) from error


def _describe(weights: str | Path, set_name: str) -> str:
    if isinstance(weights, str):
        return weights
    file = f"{weights.name} sha256:{weights_digest(weights)[:12]}"
    return f"{file} ({set_name})" if set_name else file


@contextmanager
def _explaining_failure(name: str, weights: str | Path, source: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # hubs, HTTP clients, pickle and torch share no base class
        if isinstance(weights, Path):
            raise UserError(
                f"{weights} does not hold weights for {name} ({cause_of(error)}). Replace it with "
                "that network's state dict. Only tensors are loaded, never a pickled model."
            ) from error
        if source == "plugin":
            raise UserError(
                f"The encoder '{name}' of {ENCODERS[name].plugin} could not be built "
                f"({cause_of(error)}). Mend its function, which must return a module and its "
                "preprocessing."
            ) from error
        if weights == "random":
            raise UserError(
                f"{name} could not be built ({cause_of(error)}). Check its name and extract.size."
            ) from error
        doubt = "Check the name and the network, or supply them yourself."
        if refusal := re.search(r"certificate verify failed: ([\w -]*\w)", str(error)):
            doubt = (
                f"Their host's certificate is not accepted ({refusal[1]}), so supply them yourself,"
                " from a copy that you trust or with a browser."
            )
        raise NoWeights(
            f"The pretrained weights of {name} could not be fetched ({cause_of(error)}).\n{doubt}",
            name,
            Path("weights"),
            "Then run again with -S extract.weights=weights. For a trial without weights, use "
            "-S extract.weights=random.",
        ) from error


@torch.no_grad()
def calibrate_batch_norms(backbone: Backbone, size: int) -> None:
    """Fresh batch norms rescale nothing, so a deep network's features would vanish or overflow."""
    norms = [module for module in backbone.modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return
    coarse = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    for norm in norms:
        norm.momentum = 1.0
        norm.training = True
    backbone(F.interpolate(coarse, size, mode="nearest"))
    for norm in norms:
        norm.training = False
        # A channel that these few images leave still would be amplified without bound on others.
        if norm.running_var is not None:
            norm.running_var.clamp_(min=float(norm.running_var.mean()))
