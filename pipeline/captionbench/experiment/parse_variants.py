"""Check the `variants` of the parameters, and find what each label in the grid stands for."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

from captionbench.captioning.members import parse_ensemble
from captionbench.core.errors import UserError
from captionbench.core.settings import Problems, cast_value, check_keys, field_names, parse_section
from captionbench.decoders.registry import DECODERS, own_settings, unknown_decoder
from captionbench.decoders.settings import ModelSettings
from captionbench.encoders.registry import HUB_PREFIX, check_encoder, is_encoder, unknown_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.experiment.variants import (
    DecoderVariant,
    EncoderVariant,
    FileVariant,
    Imported,
    Joined,
    Network,
    ReadyMadeVariant,
    Variant,
    listed_in,
)
from captionbench.training.settings import SelfCriticalSettings, TrainSettings

# The key that says what a variant varies, and the keys that may go with it.
VARIANT_KEYS = {
    "encoder": ("extract",),
    "encoders": (),
    "decoder": ("model", "train", "self_critical"),
    "features": ("ids", "parameters"),
    "ensemble": ("weights",),
    "captions": ("image_column", "caption_column", "parameters", "speed"),
    "captioner": ("prompt", "max_tokens", "processor"),
}
SELF_CRITICAL_SUFFIX = "_sc"


def encoder_variant(
    label: str,
    setting: str,
    extract: ExtractSettings,
    variants: Mapping[str, Variant | None],
    memo_folder: Path | None,
) -> EncoderVariant:
    known = listed_in("encoders", variants)
    name = re.sub("^hf/", HUB_PREFIX, label)  # the spelling that is a legal path everywhere
    if label not in known and not is_encoder(name, memo_folder):
        raise unknown_encoder(label, setting, memo_folder, tuple(known))
    found = known.get(label) or Network(name, extract)
    for network in found.networks:
        check_encoder(network.name, setting, memo_folder)
    return found


def decoder_variant(
    label: str, given: Mapping[str, Any], variants: Mapping[str, Variant | None]
) -> DecoderVariant:
    """`given` is all of the parameters."""
    known = listed_in("decoders", variants)
    if label in known:
        return known[label]
    if label in DECODERS:
        return _decoder_variant(label, given.get("model", {}), given.get("train", {}))
    if (base := label.removesuffix(SELF_CRITICAL_SUFFIX)) not in (*known, *DECODERS):
        error = unknown_decoder(label, "decoders", tuple(known))
        raise UserError(f"{error} Add {SELF_CRITICAL_SUFFIX} for a self-critical phase.")
    if (first := decoder_variant(base, given, variants)).self_critical:
        raise UserError(
            f"decoders names '{label}', but {base} is already self-critical. List '{base}'."
        )
    return replace(first, self_critical=SelfCriticalSettings())


def parse_model(values: object, decoder: str = "") -> tuple[ModelSettings, dict[str, Any]]:
    """The `model` section, and the values in it for `decoder`'s own settings."""
    kinds, problems = own_settings(), Problems()
    model, own = ModelSettings(), {}
    with problems.noted():
        names = (field_names(kind) for kind in (ModelSettings, *kinds.values()))
        check_keys(values, chain(*names), "model")

    def parsed(kind: type) -> Any:
        items = values.items() if isinstance(values, Mapping) else ()
        return parse_section(kind, {k: v for k, v in items if k in field_names(kind)}, "model")

    with problems.noted():
        model = parsed(ModelSettings)
    with problems.noted():
        own = asdict(parsed(kinds[decoder])) if decoder in kinds else {}
    problems.refuse()
    return model, own


def parse_variants(
    given: Mapping[str, Any], memo_folder: Path | None, problems: Problems
) -> dict[str, Variant | None]:
    """`given` is all of the parameters, since a variant changes their sections.

    A variant that is None has its fault in `problems`.
    """
    variants = given.get("variants") or {}
    if not isinstance(variants, Mapping):
        problems.append(f"variants is {variants!r}. Make it a mapping from names to variants.")
        return {}
    known: dict[str, Variant | None] = dict.fromkeys(variants)
    for label in variants:
        with problems.noted():
            known[label] = _parse_variant(label, given, memo_folder, problems)
    return known


def _decoder_variant(name: str, model: object, train: object) -> DecoderVariant:
    problems = Problems()
    with problems.noted():
        settings, own = parse_model(model, name)
    with problems.noted():
        recipe = parse_section(TrainSettings, train, "train")
    problems.refuse()
    return DecoderVariant(name, settings, recipe, own)


def _joined(
    listed: object, where: str, given: Mapping[str, Any], memo_folder: Path | None
) -> Joined | None:
    """None if it has a fault that is reported elsewhere, as that of one of its encoders is."""
    labels = cast_value(tuple[str, ...], listed, where)
    if len(set(labels)) < max(2, len(labels)):
        raise UserError(f"{where} is {list(labels)}. List two encoders or more, each once.")
    variants: dict[str, Variant | None] = {}
    for label in (label for label in labels if label in given["variants"]):
        if not isinstance(own := given["variants"][label], Mapping) or "encoder" not in own:
            raise UserError(
                f"{where} names '{label}', which is no single network. List encoders' names, or "
                "variants that have `encoder`."
            )
        with suppress(UserError):
            variants[label] = _parse_variant(label, given, memo_folder, Problems())
        if not variants.get(label):
            return None
    try:
        extract = parse_section(ExtractSettings, given.get("extract", {}), "extract")
    except UserError:
        return None
    known = {
        label: encoder_variant(label, where, extract, variants, memo_folder) for label in labels
    }
    parts = {label: found.networks[0] for label, found in known.items()}
    for key in ("resize", "views"):
        values = {label: getattr(part.extract, key) for label, part in parts.items()}
        if len(set(values.values())) > 1:
            found = ", ".join(f"{value} for {label}" for label, value in values.items())
            raise UserError(
                f"{where} joins encoders that differ in extract.{key} ({found}), and so would not "
                "see the same pictures. Give them one value."
            )
    return Joined(parts)


def _parse_variant(
    label: object, given: Mapping[str, Any], memo_folder: Path | None, problems: Problems
) -> Variant | None:
    where, variant = f"variants.{label}", given["variants"][label]
    if not isinstance(label, str) or not re.fullmatch(r"[A-Za-z][\w-]*", label, re.ASCII):
        raise UserError(
            f"{where}: a variant's name becomes a file name. Begin it with a letter, and use only "
            "letters, digits, '_' and '-'. In YAML, put null, true and false in quotes."
        )
    if label in DECODERS or is_encoder(label, memo_folder):
        raise UserError(
            f"{where} has the name of a built-in model, or of a plug-in. Give it another name."
        )
    check_keys(variant, dict.fromkeys(chain(VARIANT_KEYS, *VARIANT_KEYS.values())), where)
    kinds = [kind for kind in VARIANT_KEYS if kind in variant]
    if len(kinds) != 1:
        raise UserError(
            f"{where} must say what it varies. Give it either encoder or decoder, or features, "
            "encoders, ensemble, captions or captioner."
        )
    (kind,) = kinds
    if kind == "encoder" and isinstance(variant[kind], list):
        raise UserError(f"{where}.encoder is a list. For encoders side by side, write `encoders`.")
    if kind == "encoders" and "extract" in variant:
        raise UserError(
            f"{where} joins encoders, and has no `extract` of its own. Make a variant of each, as "
            "in `small: {encoder: resnet18, extract: {size: 112}}`, and list their names in it."
        )
    check_keys(variant, [kind, *VARIANT_KEYS[kind]], where)
    if kind == "features":
        return parse_section(Imported, variant, where)
    if kind == "encoders":
        return _joined(variant[kind], f"{where}.{kind}", given, memo_folder)
    if kind == "ensemble":
        return parse_ensemble(variant, where)
    if kind == "captions":
        if not (files := parse_section(FileVariant, variant, where)).files:
            raise UserError(f"{where}.captions is empty. Name a file with one caption a photo.")
        return files
    if kind == "captioner":
        return parse_section(ReadyMadeVariant, variant, where)
    name = cast_value(str, variant[kind], f"{where}.{kind}")

    def changed(section: str) -> object:
        base, own = given.get(section, {}), variant.get(section, {})
        return {**base, **own} if isinstance(base, Mapping) and isinstance(own, Mapping) else own

    if kind == "encoder":
        if not is_encoder(name, memo_folder):
            raise unknown_encoder(name, f"{where}.encoder", memo_folder)
        with problems.noted(f"{where}: "):
            return Network(name, parse_section(ExtractSettings, changed("extract"), "extract"))
        return None
    if name not in DECODERS:
        if (base := name.removesuffix(SELF_CRITICAL_SUFFIX)) in DECODERS:
            raise UserError(
                f"{where}.decoder is '{name}', a name for `decoders` only. In a variant, write "
                f"`decoder: {base}`, with `self_critical: true` or its settings."
            )
        raise unknown_decoder(name, f"{where}.decoder")
    second_phase, found = variant.get("self_critical", False), None
    with problems.noted(f"{where}: "):
        found = _decoder_variant(name, changed("model"), changed("train"))
    if second_phase is False:
        return found
    with problems.noted(f"{where}: "):
        own = {} if second_phase is True else second_phase
        parsed = parse_section(SelfCriticalSettings, own, "self_critical")
        return found and replace(found, self_critical=parsed)
    return None
