"""What is known of where an encoder's weights come from: their training data, and their terms."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from captionbench.encoders.registry import check_encoder

BETWEEN_PARTS = " + "  # in the names of encoders that stand side by side, and of their weights
# Families and weight tags that were trained on photos with their text from the web.
_WEB_PAIRS = re.compile(
    r"clip(?!s)|siglip|vlm|gemma|(?<![a-z])(blip|align(?!e)|aimv2|llava|florence|laion|webli"
    r"|datacomp|dfn\d|openai|pe[_-](core|lang|spatial)|vl(?![a-z])|internvl|idefics|aya-vision)"
)


def saw_web_pairs(encoder: str, weights: str) -> bool:
    """By their names, which is all that there is to go by."""
    return not all(_are_random(weights)) and bool(_WEB_PAIRS.search(f"{encoder} {weights}".lower()))


def has_random_weights(weights: str) -> bool:
    return any(_are_random(weights))


def _are_random(weights: str) -> list[bool]:
    return [part.partition(",")[0] == "random" for part in weights.split(BETWEEN_PARTS)]


def stated_licence(record: Mapping[str, Any]) -> str | None:
    """As the publisher of a feature record's weights names it, if that can be found out."""
    origin = check_encoder(record["encoder"])
    if " sha256:" in record["weights"]:  # the user's own file
        return None
    if origin.source == "timm":
        import timm

        return getattr(timm.models.get_pretrained_cfg(origin.model), "license", None)
    if origin.source == "transformers":
        from huggingface_hub import ModelCard, hf_hub_download

        with suppress(Exception):  # of any HTTP client, as when there is no network
            return ModelCard.load(hf_hub_download(origin.model, "README.md")).data.get("license")
    return None
