"""All parameters, checked, with each row label resolved to a name and its settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from captionbench.datasets.settings import DataSettings
from captionbench.decoders.registry import DECODERS, unknown_decoder
from captionbench.decoders.settings import ModelSettings
from captionbench.encoders.registry import is_encoder, unknown_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.errors import UserError
from captionbench.runtime import RuntimeSettings
from captionbench.scoring.settings import ScoreSettings
from captionbench.search_settings import CaptionSettings
from captionbench.settings import cast_value, check_keys, check_range, parse_section
from captionbench.training.settings import TrainSettings

SECTIONS: dict[str, type] = {
    "data": DataSettings,
    "extract": ExtractSettings,
    "model": ModelSettings,
    "train": TrainSettings,
    "caption": CaptionSettings,
    "score": ScoreSettings,
    "runtime": RuntimeSettings,
}
GRID_KEYS = ("encoder", "compare", "decoders", "seeds")
VARIANT_SECTIONS = {"encoder": ("extract",), "decoder": ("model", "train")}


@dataclass(frozen=True)
class EncoderRow:
    name: str
    extract: ExtractSettings


@dataclass(frozen=True)
class DecoderRow:
    name: str
    model: ModelSettings
    train: TrainSettings


@dataclass(frozen=True)
class Params:
    """`encoders` and `decoders` are by label. `encoders` holds `encoder` and all of `compare`."""

    encoder: str
    encoders: dict[str, EncoderRow]
    decoders: dict[str, DecoderRow]
    seeds: tuple[int, ...]
    data: DataSettings
    caption: CaptionSettings
    score: ScoreSettings
    runtime: RuntimeSettings


def parse_params(values: object, memo_folder: Path | None = None) -> Params:
    """Check the content of a parameter file. `memo_folder` keeps timm's names between calls."""
    given = check_keys(values, [*GRID_KEYS, *SECTIONS, "variants"])
    if missing := [key for key in GRID_KEYS if key not in given]:
        raise UserError(f"The setting '{missing[0]}' is missing. Add it to the parameters.")
    sections: dict[str, Any] = {
        key: parse_section(kind, given.get(key, {}), key) for key, kind in SECTIONS.items()
    }
    variants = _parse_variants(given, memo_folder)

    def encoder_row(label: str, setting: str) -> EncoderRow:
        rows = {name: row for name, row in variants.items() if isinstance(row, EncoderRow)}
        if label not in rows and not is_encoder(label, memo_folder):
            raise unknown_encoder(label, setting, memo_folder, tuple(rows))
        return rows.get(label) or EncoderRow(label, sections["extract"])

    def decoder_row(label: str) -> DecoderRow:
        rows = {name: row for name, row in variants.items() if isinstance(row, DecoderRow)}
        if label not in rows and label not in DECODERS:
            raise unknown_decoder(label, "decoders", tuple(rows))
        return rows.get(label) or DecoderRow(label, sections["model"], sections["train"])

    encoder = cast_value(str, given["encoder"], "encoder")
    encoders = {encoder: encoder_row(encoder, "encoder")}
    for label in cast_value(tuple[str, ...], given["compare"], "compare"):
        encoders[label] = encoder_row(label, "compare")
    decoders = {label: decoder_row(label) for label in _filled_list(given, "decoders", str)}
    seeds = _filled_list(given, "seeds", int)
    for seed, as_typed in zip(seeds, dict.fromkeys(given["seeds"]), strict=False):
        check_range("A seed in seeds", seed, 0, 2**32 - 1)
        if str(seed) != str(as_typed):  # DVC names the model's folder by the seed as typed
            raise UserError(f"seeds holds {as_typed!r}. Write it as {seed}.")
    shared = {key: sections[key] for key in ("data", "caption", "score", "runtime")}
    return Params(encoder, encoders, decoders, seeds, **shared)


def _filled_list(given: Mapping[str, Any], key: str, kind: Any) -> tuple[Any, ...]:
    items = cast_value(tuple[kind, ...], given[key], key)
    if not items:
        raise UserError(f"{key} is empty. List at least one.")
    return tuple(dict.fromkeys(items))


def _parse_variants(
    given: Mapping[str, Any], memo_folder: Path | None
) -> dict[str, EncoderRow | DecoderRow]:
    variants = given.get("variants") or {}
    if not isinstance(variants, Mapping):
        raise UserError(f"variants is {variants!r}. Make it a mapping from names to variants.")
    return {label: _parse_variant(label, given, memo_folder) for label in variants}


def _parse_variant(
    label: object, given: Mapping[str, Any], memo_folder: Path | None
) -> EncoderRow | DecoderRow:
    where, variant = f"variants.{label}", given["variants"][label]
    if not isinstance(label, str) or not re.fullmatch(r"[A-Za-z][\w-]*", label, re.ASCII):
        raise UserError(
            f"{where}: a variant's name becomes a file name. Begin it with a letter, and use only "
            "letters, digits, '_' and '-'."
        )
    if label in DECODERS or is_encoder(label, memo_folder):
        raise UserError(f"{where} has the name of a built-in model. Give it another name.")
    check_keys(
        variant, [key for kind, keys in VARIANT_SECTIONS.items() for key in (kind, *keys)], where
    )
    kinds = [kind for kind in VARIANT_SECTIONS if kind in variant]
    if len(kinds) != 1:
        raise UserError(f"{where} must say what it varies. Give it either encoder or decoder.")
    (kind,) = kinds
    check_keys(variant, [kind, *VARIANT_SECTIONS[kind]], where)
    name = cast_value(str, variant[kind], f"{where}.{kind}")

    def changed(section: str) -> Any:
        own = variant.get(section, {})
        merged = {**given.get(section, {}), **own} if isinstance(own, Mapping) else own
        try:
            return parse_section(SECTIONS[section], merged, section)
        except UserError as error:
            raise UserError(f"{where}: {error}") from error

    if kind == "encoder":
        if not is_encoder(name, memo_folder):
            raise unknown_encoder(name, f"{where}.encoder", memo_folder)
        return EncoderRow(name, changed("extract"))
    if name not in DECODERS:
        raise unknown_decoder(name, f"{where}.decoder")
    return DecoderRow(name, changed("model"), changed("train"))
