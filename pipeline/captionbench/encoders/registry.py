"""Which library an encoder's name belongs to. Free of torch, so that checking a name is quick."""

import importlib
import json
import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from captionbench.core.errors import UserError, did_you_mean
from captionbench.core.installation import extra_command
from captionbench.core.registry import Registration, Registry
from captionbench.core.storage import write_json
from captionbench.encoders.catalogue import CATALOGUE, Source

HUB_PREFIX = "hf:"
HUB_NAME = re.compile(r"hf:\w[\w.-]*/\w[\w.-]*", re.ASCII)
EXTRAS = {"pretrainedmodels": "polynet", "transformers": "hf"}
# Each has `build(request)` and `address(model)`.
SOURCE_MODULES = {
    "timm": "captionbench.encoders.sources.timm_models",
    "torchvision": "captionbench.encoders.sources.torchvision_models",
    "pretrainedmodels": "captionbench.encoders.sources.polynet",
    "transformers": "captionbench.encoders.sources.hub_models",
    "plugin": "captionbench.encoders.sources.plugins",
}
Maker = TypeVar("Maker", bound=Callable[[], tuple[Any, Any]])
# The short names and the plug-ins. The libraries' own thousands of names are asked of them.
ENCODERS = Registry("encoder")
ENCODERS.update({name: Registration(SOURCE_MODULES[row.source]) for name, row in CATALOGUE.items()})


class Origin(NamedTuple):
    """`model` is the library's own name, with any weight tag after a dot."""

    source: Source
    model: str


def register_encoder(name: str) -> Callable[[Maker], Maker]:
    """Make a function that returns an `nn.Module` and its preprocessing a name for `encoder`."""
    return ENCODERS.register(name)


def origin_of(name: str, memo_folder: Path | None = None) -> Origin | None:
    if listed := CATALOGUE.get(name):
        return Origin(listed.source, f"{name}.{listed.tag}")
    if name in ENCODERS:
        return Origin("plugin", name)
    if HUB_NAME.fullmatch(name):
        return Origin("transformers", name.removeprefix(HUB_PREFIX))
    source = _sources_by_name(memo_folder).get(name)
    return Origin(source, name) if source else None


def is_encoder(name: str, memo_folder: Path | None = None) -> bool:
    return origin_of(name, memo_folder) is not None


def check_encoder(name: str, setting: str = "encoder", memo_folder: Path | None = None) -> Origin:
    """The name's origin, once it is known that its library is installed."""
    origin = origin_of(name, memo_folder)
    if origin is None:
        raise unknown_encoder(name, setting, memo_folder)
    if origin.source in EXTRAS and find_spec(origin.source) is None:
        raise UserError(
            f"{setting} names '{name}', which needs the package {origin.source}. It is in the "
            f"extra [{EXTRAS[origin.source]}]: run `{extra_command(EXTRAS[origin.source])}`."
        )
    return origin


def unknown_encoder(
    name: str, setting: str, memo_folder: Path | None, variants: tuple[str, ...] = ()
) -> UserError:
    if "/" in name or name.startswith(HUB_PREFIX):
        return UserError(
            f"{setting} names '{name}'. Write a transformers model as hf:ORG/MODEL, such as "
            "hf:facebook/dinov2-small, and a timm model without `timm/`. For a file of your own, "
            "define a variant (docs/encoders.md)."
        )
    nearest = did_you_mean(name, [*variants, *ENCODERS, *_sources_by_name(memo_folder)])
    return UserError(
        f"{setting} names '{name}', which is not a timm or torchvision model. {nearest} "
        "`captionbench encoders` lists the short names. For a network of your own, list its file "
        "in plugins."
    )


@cache
def _sources_by_name(memo_folder: Path | None) -> dict[str, Source]:
    """Importing the libraries takes seconds, so their lists are kept in `memo_folder`."""
    versions = f"timm-{version('timm')}-torchvision-{version('torchvision')}"
    memo = memo_folder / f"names-{versions}.json" if memo_folder else None
    if memo and memo.is_file():
        return json.loads(memo.read_text(encoding="utf-8"))
    import timm
    from torchvision import models

    sources: dict[str, Source] = {}
    for name in models.list_models(models):
        tags = [f"{name}.{weights.name}" for weights in models.get_model_weights(name)]
        sources.update(dict.fromkeys([name, *tags], "torchvision"))
    for name in [*timm.list_models(), *timm.list_models(include_tags=True)]:
        sources[name] = "timm"
    if memo:
        write_json(memo, sources)
    return sources


def source_module(source: Source) -> ModuleType:
    return importlib.import_module(SOURCE_MODULES[source])
