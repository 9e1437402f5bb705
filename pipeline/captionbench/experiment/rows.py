"""What a label in the table stands for: a built-in name, or a variant with settings of its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from captionbench.captioning.members import EnsembleRow, parse_ensemble
from captionbench.core.errors import UserError
from captionbench.core.settings import cast_value, check_keys, parse_section
from captionbench.decoders.registry import DECODERS, unknown_decoder
from captionbench.decoders.settings import ModelSettings
from captionbench.encoders.registry import is_encoder, unknown_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.import_settings import ImportSettings
from captionbench.training.settings import SelfCriticalSettings, TrainSettings

# The key that says what a variant varies, and the keys that may go with it.
VARIANT_KEYS = {
    "encoder": ("extract",),
    "decoder": ("model", "train", "self_critical"),
    "features": ("ids", "parameters"),
    "ensemble": ("weights",),
}
SELF_CRITICAL_SUFFIX = "_sc"


@dataclass(frozen=True)
class EncoderRow:
    name: str
    extract: ExtractSettings


@dataclass(frozen=True)
class DecoderRow:
    name: str
    model: ModelSettings
    train: TrainSettings
    self_critical: SelfCriticalSettings | None = None


Row = EncoderRow | DecoderRow | ImportSettings | EnsembleRow


def parse_variants(given: Mapping[str, Any], memo_folder: Path | None) -> dict[str, Row]:
    """`given` is all of the parameters, since a variant changes their sections."""
    variants = given.get("variants") or {}
    if not isinstance(variants, Mapping):
        raise UserError(f"variants is {variants!r}. Make it a mapping from names to variants.")
    return {label: _parse_variant(label, given, memo_folder) for label in variants}


def _parse_variant(label: object, given: Mapping[str, Any], memo_folder: Path | None) -> Row:
    where, variant = f"variants.{label}", given["variants"][label]
    if not isinstance(label, str) or not re.fullmatch(r"[A-Za-z][\w-]*", label, re.ASCII):
        raise UserError(
            f"{where}: a variant's name becomes a file name. Begin it with a letter, and use only "
            "letters, digits, '_' and '-'."
        )
    if label in DECODERS or is_encoder(label, memo_folder):
        raise UserError(f"{where} has the name of a built-in model. Give it another name.")
    check_keys(
        variant, [key for kind, keys in VARIANT_KEYS.items() for key in (kind, *keys)], where
    )
    kinds = [kind for kind in VARIANT_KEYS if kind in variant]
    if len(kinds) != 1:
        raise UserError(
            f"{where} must say what it varies. Give it either encoder or decoder, or features or "
            "ensemble."
        )
    (kind,) = kinds
    check_keys(variant, [kind, *VARIANT_KEYS[kind]], where)
    if kind == "features":
        return parse_section(ImportSettings, variant, where)
    if kind == "ensemble":
        return parse_ensemble(variant, where)
    name = cast_value(str, variant[kind], f"{where}.{kind}")

    def changed(settings: type, section: str) -> Any:
        own = variant.get(section, {})
        merged = {**given.get(section, {}), **own} if isinstance(own, Mapping) else own
        try:
            return parse_section(settings, merged, section)
        except UserError as error:
            raise UserError(f"{where}: {error}") from error

    if kind == "encoder":
        if not is_encoder(name, memo_folder):
            raise unknown_encoder(name, f"{where}.encoder", memo_folder)
        return EncoderRow(name, changed(ExtractSettings, "extract"))
    if name not in DECODERS:
        if (base := name.removesuffix(SELF_CRITICAL_SUFFIX)) in DECODERS:
            raise UserError(
                f"{where}.decoder is '{name}', a name for `decoders` only. In a variant, write "
                f"`decoder: {base}`, with `self_critical: true` or its settings."
            )
        raise unknown_decoder(name, f"{where}.decoder")
    second_phase = variant.get("self_critical", False)
    if isinstance(second_phase, bool):
        second_phase = SelfCriticalSettings() if second_phase else None
    else:
        second_phase = changed(SelfCriticalSettings, "self_critical")
    model, train = changed(ModelSettings, "model"), changed(TrainSettings, "train")
    return DecoderRow(name, model, train, second_phase)
