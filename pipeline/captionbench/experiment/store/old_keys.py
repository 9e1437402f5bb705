"""Today's keys for work that was stored under digests of the library's code.

That work is version 1 of its kind. Scores are not taken over, since their rules have changed.
"""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open

from captionbench.core.storage import read_json_if_whole
from captionbench.datasets.markup import bare_caption
from captionbench.decoders.settings import MODEL_FILE
from captionbench.encoders.catalogue import CATALOGUE
from captionbench.experiment.steps.base import Inputs
from captionbench.experiment.steps.caption import CAPTIONS_FILE, decoders_in_key
from captionbench.experiment.store.keeping import MODEL_KINDS, Finished, Key

KINDS_WITH_OLD_KEYS = (*MODEL_KINDS, "extract", "caption", "weigh", "outside")
OF_CODE = ("code", "its code", "mixing")
FIRST_DECODER = {"decoder version": 1}


def new_key(found: Finished) -> Key | None:
    """None if it has one, or if today's code might not give the same output."""
    if f"{(kind := found.key.kind)} version" in found.key.inputs:
        return None
    inputs = {name: value for name, value in found.key.inputs.items() if name not in OF_CODE}
    if kind in MODEL_KINDS:
        plugin = model_description(found.folder).get("plugin_code")
        return model_key(kind, {**inputs, "code": plugin} if plugin else inputs)
    if kind in ("caption", "weigh"):
        return Key(kind, {**inputs, **decoders_in_key([FIRST_DECODER]), f"{kind} version": 1})
    if kind == "outside" and "max_tokens" in inputs:  # a ready-made captioner's
        texts = read_json_if_whole(found.folder / CAPTIONS_FILE).values()
        if all(bare_caption(text) == text for text in texts):
            return Key(kind, {**inputs, "outside version": 1})
    # Version 2 differs in checkpoints and in a check of the corners, which these have no need of.
    is_listed = str(inputs.get("encoder")) in CATALOGUE
    if kind == "extract" and is_listed and inputs.get("weights") in ("pretrained", "random"):
        return Key(kind, {**inputs, "extract version": 2})
    return None


def model_key(kind: str, inputs: Inputs) -> Key:
    return Key(kind, {**inputs, **FIRST_DECODER, "train version": 1, f"{kind} version": 1})


def model_description(folder: Path) -> dict[str, Any]:
    """Without torch."""
    with safe_open(folder / MODEL_FILE, framework="numpy") as model:
        return json.loads(model.metadata()["captionbench"])
