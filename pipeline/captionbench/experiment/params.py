"""All parameters, checked, with each row label resolved to a name and its settings."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from captionbench.captioning.members import (
    ENSEMBLE,
    EnsembleRow,
    EnsembleSettings,
    resolve_ensemble,
)
from captionbench.core.errors import UserError
from captionbench.core.runtime import RuntimeSettings
from captionbench.core.settings import cast_value, check_keys, check_range, parse_section
from captionbench.datasets.settings import DataSettings
from captionbench.decoders.registry import DECODERS, unknown_decoder
from captionbench.decoders.settings import CaptionSettings, ModelSettings
from captionbench.encoders.registry import check_encoder, is_encoder, unknown_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.experiment.rows import (
    SELF_CRITICAL_SUFFIX,
    DecoderRow,
    EncoderRow,
    parse_variants,
)
from captionbench.features.import_settings import ImportSettings
from captionbench.scoring.settings import ScoreSettings
from captionbench.training.settings import FinetuneSettings, SelfCriticalSettings, TrainSettings

SECTIONS: dict[str, type] = {
    "data": DataSettings,
    "extract": ExtractSettings,
    "model": ModelSettings,
    "train": TrainSettings,
    "finetune": FinetuneSettings,
    "caption": CaptionSettings,
    "score": ScoreSettings,
    "runtime": RuntimeSettings,
}
GRID_KEYS = ("encoder", "compare", "decoders", "seeds")


@dataclass(frozen=True)
class Params:
    """`encoders` and `decoders` are by label. `encoders` holds `encoder` and all of `compare`."""

    encoder: str
    encoders: dict[str, EncoderRow | ImportSettings]
    decoders: dict[str, DecoderRow]
    seeds: tuple[int, ...]
    data: DataSettings
    finetune: FinetuneSettings
    caption: CaptionSettings
    score: ScoreSettings
    runtime: RuntimeSettings
    ensembles: dict[str, EnsembleSettings] = field(default_factory=dict)


def parse_params(values: object, memo_folder: Path | None = None) -> Params:
    """Check the content of a parameter file. `memo_folder` keeps timm's names between calls."""
    if isinstance(values, Mapping) and "self_critical" in values:
        raise UserError(
            "self_critical is a setting of a variant. Move it there, as in `variants: {longer: "
            "{decoder: attention, self_critical: {epochs: 12}}}`, and list longer in decoders."
        )
    given = check_keys(values, [*GRID_KEYS, *SECTIONS, "variants"])
    if missing := [key for key in GRID_KEYS if key not in given]:
        raise UserError(f"The setting '{missing[0]}' is missing. Add it to the parameters.")
    sections: dict[str, Any] = {
        key: parse_section(kind, given.get(key, {}), key) for key, kind in SECTIONS.items()
    }
    variants = parse_variants(given, memo_folder)

    def encoder_row(label: str, setting: str) -> EncoderRow | ImportSettings:
        rows = {
            name: row
            for name, row in variants.items()
            if isinstance(row, EncoderRow | ImportSettings)
        }
        if label not in rows and not is_encoder(label, memo_folder):
            raise unknown_encoder(label, setting, memo_folder, tuple(rows))
        if ":" in label and os.name == "nt":
            raise UserError(
                f"{setting} names '{label}', which cannot be a file name on Windows. List a "
                f"variant in its place: `variants: {{mine: {{encoder: '{label}'}}}}`."
            )
        row = rows.get(label) or EncoderRow(label, sections["extract"])
        if isinstance(row, EncoderRow):
            check_encoder(row.name, setting, memo_folder)
        return row

    def decoder_row(label: str) -> DecoderRow:
        rows = {name: row for name, row in variants.items() if isinstance(row, DecoderRow)}
        base = label.removesuffix(SELF_CRITICAL_SUFFIX)
        if label not in rows and base != label and (base in rows or base in DECODERS):
            if decoder_row(base).self_critical:
                raise UserError(
                    f"decoders names '{label}', but {base} is already self-critical. List '{base}'."
                )
            return replace(decoder_row(base), self_critical=SelfCriticalSettings())
        if label not in rows and label not in DECODERS:
            error = unknown_decoder(label, "decoders", tuple(rows))
            raise UserError(f"{error} Add {SELF_CRITICAL_SUFFIX} for a self-critical phase.")
        return rows.get(label) or DecoderRow(label, sections["model"], sections["train"])

    encoder = cast_value(str, given["encoder"], "encoder")
    others = cast_value(tuple[str, ...], given["compare"], "compare")
    decoder_labels = _filled_list(given, "decoders", str)
    ensembles = {label: row for label, row in variants.items() if isinstance(row, EnsembleRow)}
    _check_ensemble_labels(ensembles, [encoder, *others], decoder_labels)
    encoders = {encoder: encoder_row(encoder, "encoder")}
    for label in others:
        encoders[label] = encoder_row(label, "compare")
    decoders = {label: decoder_row(label) for label in decoder_labels}
    seeds = _filled_list(given, "seeds", int)
    for seed, as_typed in zip(seeds, dict.fromkeys(given["seeds"]), strict=False):
        check_range("A seed in seeds", seed, 0, 2**32 - 1)
        if str(seed) != str(as_typed):  # DVC names the model's folder by the seed as typed
            raise UserError(f"seeds holds {as_typed!r}. Write it as {seed}.")
    shared = {key: sections[key] for key in ("data", "finetune", "caption", "score", "runtime")}
    grid = {"encoder": tuple(encoders), "decoder": tuple(decoders), "seed": seeds}
    shared["ensembles"] = {
        label: resolve_ensemble(row, grid, f"variants.{label}") for label, row in ensembles.items()
    }
    params = Params(encoder, encoders, decoders, seeds, **shared)
    _check_finetuning(params)
    return params


def _check_ensemble_labels(
    ensembles: Collection[str], encoders: Sequence[str], decoders: Sequence[str]
) -> None:
    for label in ensembles:
        if label in (*encoders, *decoders):
            raise UserError(
                f"{label} is an ensemble, which is in the table as soon as it is in variants. "
                "Take it out of encoder, compare and decoders."
            )
        if ENSEMBLE in decoders:
            raise UserError(
                f"variants.{ENSEMBLE} has the name of the table of ensembles. Give it another name."
            )


def _check_finetuning(params: Params) -> None:
    for label in params.finetune.decoders:
        if label not in params.decoders:
            raise UserError(
                f"finetune.decoders names '{label}', which is not in decoders. List it in both."
            )
        if params.decoders[label].self_critical:
            raise UserError(
                f"finetune.decoders names '{label}', whose self-critical phase fine-tuning would "
                "undo. Take it out of finetune.decoders."
            )
    for label, row in params.encoders.items():
        if params.finetune.decoders and isinstance(row, ImportSettings):
            raise UserError(
                f"{label} is imported features, with no network to fine-tune. Take it out of "
                "the table, or set finetune.decoders to []."
            )


def _filled_list(given: Mapping[str, Any], key: str, kind: Any) -> tuple[Any, ...]:
    items = cast_value(tuple[kind, ...], given[key], key)
    if not items:
        raise UserError(f"{key} is empty. List at least one.")
    return tuple(dict.fromkeys(items))
