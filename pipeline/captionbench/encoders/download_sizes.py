"""How much has to be downloaded before an encoder can run, without downloading it."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from captionbench.encoders.registry import check_encoder, source_module
from captionbench.encoders.settings import ExtractSettings

_ON_THE_HUB = re.compile(r"https://huggingface\.co/(.+?/[^/]+)(?:/resolve/main/(.+))?")
_HUB_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
TIMEOUT_SECONDS = 10


def bytes_to_download(name: str, settings: ExtractSettings) -> int | None:
    """0 if its weights are at hand, and None if their host does not say."""
    origin = check_encoder(name)
    if settings.weights != "pretrained" or origin.source == "plugin":
        return 0
    if not (address := source_module(origin.source).address(origin.model)):
        return None
    if on_the_hub := _ON_THE_HUB.fullmatch(address):
        return _from_the_hub(on_the_hub[1], (on_the_hub[2],) if on_the_hub[2] else _HUB_FILES)
    if Path(torch.hub.get_dir(), "checkpoints", address.rpartition("/")[2]).is_file():
        return 0
    with (
        suppress(OSError, TypeError),
        urlopen(Request(address, method="HEAD"), timeout=TIMEOUT_SECONDS) as answer,
    ):
        return int(answer.headers["Content-Length"])
    return None


def _from_the_hub(repository: str, files: tuple[str, ...]) -> int | None:
    for file in files:
        if not file.endswith(".json") and _is_cached(repository, file):
            return 0
    for file in files:
        with suppress(Exception):  # of any HTTP client; loading the model will explain it
            if not file.endswith(".json"):
                found: Any = hf_hub_download(repository, file, dry_run=True)
                return found.file_size
            index = json.loads(Path(hf_hub_download(repository, file)).read_bytes())
            is_here = all(_is_cached(repository, part) for part in {*index["weight_map"].values()})
            return 0 if is_here else int(index["metadata"]["total_size"])
    return None


def _is_cached(repository: str, file: str) -> bool:
    return isinstance(try_to_load_from_cache(repository, file), str)
