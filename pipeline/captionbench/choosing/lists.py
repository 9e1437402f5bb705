"""Many encoders at once: by a list's name, or by a pattern of timm's names."""

from collections.abc import Iterable

from captionbench.core.errors import UserError
from captionbench.encoders.catalogue import CATALOGUE

DEFAULT_LIST = "modern"
LISTS = {
    "modern": (
        "mobilenetv3_large_100.ra_in1k",
        "convnext_atto.d2_in1k",
        "resnet50",
        "hf:facebook/dinov2-small",
        "hf:facebook/dinov2-base",
        "hf:google/siglip-base-patch16-224",
    ),
    # vgg16 is of Gu et al. The two ResNets' short names stand for newer weights than the paper's.
    "paper": tuple(
        f"{name}.tv_in1k" if listed.tag == "a1_in1k" else name
        for name, listed in CATALOGUE.items()
        if name != "vgg16"
    ),
}


def expanded(names: Iterable[str]) -> list[str]:
    """In the order given, each once. What is no list and no pattern is left as it is."""
    found: list[str] = []
    for name in names:
        found += LISTS.get(name) or (_matching(name) if set(name) & set("*?[") else [name])
    return list(dict.fromkeys(found))


def _matching(pattern: str) -> list[str]:
    """Networks that have weights. Only a pattern with a dot gives several sets of one network."""
    import timm

    tagged = timm.list_models(pattern, pretrained=True)
    if not tagged:
        raise UserError(
            f"No timm model with published weights fits '{pattern}'. Write it as timm names them, "
            "such as 'convnext*' or 'resnet50.*'."
        )
    return tagged if "." in pattern else [name.partition(".")[0] for name in tagged]
