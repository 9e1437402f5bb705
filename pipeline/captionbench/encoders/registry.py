"""Encoder names and weight files. Free of torch, so that checking a short name is quick."""

import json
from functools import cache
from importlib.metadata import version
from pathlib import Path

from captionbench.errors import UserError, did_you_mean
from captionbench.storage import write_json

# Pinned, since timm may change a network's default weights.
SHORT_NAMES = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}

# ImageNet top-5 error at the weights' own input size, from timm's model cards.
TOP5_ERROR = {"resnet18.a1_in1k": 9.93, "resnet50.a1_in1k": 5.40}

WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


def timm_name(name: str) -> str:
    return SHORT_NAMES.get(name, name)


def is_encoder(name: str, memo_folder: Path | None = None) -> bool:
    return name in SHORT_NAMES or name in _timm_names(memo_folder)


def check_encoder(name: str, setting: str = "encoder", memo_folder: Path | None = None) -> None:
    if not is_encoder(name, memo_folder):
        raise unknown_encoder(name, setting, memo_folder)


def unknown_encoder(
    name: str, setting: str, memo_folder: Path | None, variants: tuple[str, ...] = ()
) -> UserError:
    nearest = did_you_mean(name, [*variants, *_timm_names(memo_folder)])
    return UserError(f"{setting} names '{name}', which is not a timm model. {nearest}")


def find_weight_file(folder: Path, name: str) -> Path:
    candidates = [folder / f"{name}{suffix}" for suffix in WEIGHT_SUFFIXES]
    found = next((path for path in candidates if path.is_file()), None)
    if found is None:
        raise UserError(
            f"extract.weights is taken for a folder, but there is no {candidates[0]} (or .pth, "
            ".pt, .bin). Put the weights there, or set extract.weights to pretrained or random."
        )
    return found


@cache
def _timm_names(memo_folder: Path | None) -> list[str]:
    """Importing timm takes seconds, so its list is kept in `memo_folder`, per version."""
    memo = memo_folder / f"timm-{version('timm')}-names.json" if memo_folder else None
    if memo and memo.is_file():
        return json.loads(memo.read_text(encoding="utf-8"))
    import timm

    names = sorted({*timm.list_models(), *timm.list_models(include_tags=True)})
    if memo:
        write_json(memo, names)
    return names
