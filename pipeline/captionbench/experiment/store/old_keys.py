"""Today's inputs for work that was stored under digests of the library's code.

That work is version 1 of its kind. Scores are not taken over, since their rules have changed.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from captionbench.core.storage import read_json_if_whole
from captionbench.datasets.markup import bare_caption
from captionbench.decoders.settings import MODEL_FILE
from captionbench.encoders.catalogue import CATALOGUE
from captionbench.features.records import is_of_a_file

MODEL_KINDS = ("train", "self_critical", "finetune")
KINDS_WITH_OLD_KEYS = (*MODEL_KINDS, "extract", "caption", "weigh", "outside")
OF_CODE = ("code", "its code", "mixing")


def inputs_today(kind: str, stored: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
    """They stay as `stored` if today's code might not give the same output."""
    if f"{kind} version" not in stored:
        # A folder that came from a remote may hold anything.
        with suppress(OSError, SafetensorError, LookupError, TypeError, ValueError):
            return _versioned(kind, stored, folder)
    return stored


def _versioned(kind: str, stored: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
    inputs = {name: value for name, value in stored.items() if name not in OF_CODE}
    if kind in MODEL_KINDS:
        plugin = model_description(folder).get("plugin_code")
        return of_a_first_model(kind, {**inputs, "code": plugin} if plugin else inputs)
    if kind in ("caption", "weigh"):
        return {**inputs, "decoder versions": [1], f"{kind} version": 1}
    if kind == "outside" and "max_tokens" in inputs:  # a ready-made captioner's
        texts = read_json_if_whole(folder / "captions.json").values()
        if all(bare_caption(text) == text for text in texts):
            return {**inputs, "outside version": 1}
    if kind == "extract" and _is_of_short_names(inputs, folder):
        is_joined = "parts" in inputs
        return inputs | (
            {"parts version": 2, "extract version": 1} if is_joined else {"extract version": 2}
        )
    return stored


def of_a_first_model(kind: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {**inputs, "decoder version": 1, "train version": 1, f"{kind} version": 1}


def model_description(folder: Path) -> dict[str, Any]:
    """Without torch."""
    with safe_open(folder / MODEL_FILE, framework="numpy") as model:
        return json.loads(model.metadata()["captionbench"])


def _is_of_short_names(inputs: Mapping[str, Any], folder: Path) -> bool:
    """Version 2 differs in checkpoints and in a check of the corners, which these do not need."""
    names = inputs["encoder"] if "parts" in inputs else [inputs["encoder"]]
    return all(name in CATALOGUE for name in names) and not is_of_a_file(
        read_json_if_whole(folder / "rows.json")["record"]
    )
