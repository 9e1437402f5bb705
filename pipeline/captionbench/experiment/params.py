"""All parameters, checked, with each row label resolved to a name and its settings."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from captionbench.captioning.members import (
    ENSEMBLE,
    EnsembleSettings,
    Member,
    resolve_ensemble,
)
from captionbench.captioning.outside import OUTSIDE
from captionbench.core.errors import UserError
from captionbench.core.installation import SOURCE_FILES
from captionbench.core.plugins import plugins_loaded
from captionbench.core.runtime import RuntimeSettings
from captionbench.core.settings import Problems, cast_value, check_keys, check_range, parse_section
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.text_files import read_text
from captionbench.decoders.settings import CaptionSettings, ModelSettings
from captionbench.encoders.settings import ExtractSettings
from captionbench.experiment.label_paths import check_apart
from captionbench.experiment.layout import Layout, find_project, layout_of
from captionbench.experiment.parse_variants import (
    decoder_variant,
    encoder_variant,
    parse_model,
    parse_variants,
)
from captionbench.experiment.variants import (
    DecoderVariant,
    EncoderVariant,
    OutsideVariant,
    listed_in,
)
from captionbench.scoring.settings import ScoreSettings
from captionbench.training.settings import FinetuneSettings, TrainSettings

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
# As YAML, `007` would be a number and `set #2` would end at the `#`.
PATH_KEYS = ("data.dir", "extract.weights", "score.corenlp", "score.spice_cache", "runtime.store")


@dataclass(frozen=True)
class Params:
    """`encoders` and `decoders` are by label. `encoders` holds `encoder` and all of `compare`.

    Those that no decoder reads are in `idle_encoders` instead. `lora` reads only the encoders in
    `language_models`, which `with_pairs` finds out. `given` is what was parsed.
    `judges` has the paths of the folders that `score.metrics` calls by their last names.
    """

    encoder: str
    encoders: dict[str, EncoderVariant]
    decoders: dict[str, DecoderVariant]
    seeds: tuple[int, ...]
    data: DataSettings
    finetune: FinetuneSettings
    caption: CaptionSettings
    score: ScoreSettings
    runtime: RuntimeSettings
    ensembles: dict[str, EnsembleSettings] = field(default_factory=dict)
    plugins: tuple[str, ...] = ()
    outside: dict[str, OutsideVariant] = field(default_factory=dict)
    idle_encoders: tuple[str, ...] = ()
    given: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    judges: Mapping[str, str] = field(default_factory=dict)
    language_models: tuple[str, ...] = ()

    @property
    def encoders_and_parts(self) -> dict[str, EncoderVariant]:
        """All that has a feature file: `encoders`, each after those that it joins."""
        found: dict[str, EncoderVariant] = {}
        for label, variant in self.encoders.items():
            found |= {**variant.parts, label: variant}
        return found

    @property
    def cells(self) -> list[Member]:
        grid = product(self.encoders, self.decoders, self.seeds)
        return [Member(*cell) for cell in grid if self.pairs(*cell[:2])]

    def pairs(self, encoder: str, decoder: str) -> bool:
        return encoder in self.language_models or not self.decoders[decoder].is_lora


def read_yaml(path: Path) -> Any:
    """As YAML 1.2, like DVC: YAML 1.1 takes 1e-05 for text."""
    try:
        # The parser in C refuses the escapes of a path that is no UTF-8.
        return YAML(typ="safe", pure=True).load(read_text(path))
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML. Mend it here: {error}") from error


def default_values() -> dict[str, Any]:
    return deepcopy(_read_defaults())


@cache
def _read_defaults() -> dict[str, Any]:
    return read_yaml(SOURCE_FILES / "params.yaml")


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged at every depth. Anything else is replaced."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both else value
    return result


def overridden(values: Mapping[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """`overrides` are KEY=VALUE, as after `-S`."""
    values = dict(values)
    for override in overrides:
        key, equals, text = override.partition("=")
        key = key.strip().lstrip("+")
        if not equals:
            raise UserError(f"-S {override} has no value. Write it as -S {key}=VALUE.")
        value: Any = text
        if key not in PATH_KEYS or text[:1] in ("'", '"'):
            try:
                value = YAML(typ="safe", pure=True).load(text)  # C's refuses [hf:org/name].
            except YAMLError as error:
                raise UserError(
                    f"-S {override}: the value is not valid YAML. Write it as in params.yaml."
                ) from error
        for part in reversed(key.split(".")):
            value = {part: value}
        values = merged(values, value)
    return values


def without_ensembles(values: Mapping[str, Any]) -> dict[str, Any]:
    """And with no outside rows or fine-tuning. All are of the grid that they were written for."""
    own = values.get("variants") or {}
    if isinstance(own, Mapping):
        unlisted = {"ensemble", "captions", "captioner"}
        own = {k: v for k, v in own.items() if not isinstance(v, Mapping) or not unlisted & {*v}}
    return {**merged(values, {"finetune": {"decoders": []}}), "variants": own}


def plugins_of(values: object) -> tuple[str, ...]:
    """They are loaded first, since the other parameters may name what they register."""
    listed = values.get("plugins") if isinstance(values, Mapping) else None
    return cast_value(tuple[str, ...], listed or [], "plugins")


def parse_params(values: object, memo_folder: Path | None = None) -> Params:
    """Check the content of a parameter file. `memo_folder` keeps timm's names between calls."""
    problems, keys = Problems(), [*GRID_KEYS, *SECTIONS, "plugins", "variants"]
    given = dict(values if isinstance(values, Mapping) else check_keys(values, keys))
    if given.pop("self_critical", None) is not None:
        problems.append(
            "self_critical is a setting of a variant. Move it there, as in `variants: {longer: "
            "{decoder: attention, self_critical: {epochs: 12}}}`, and list longer in decoders."
        )
    with problems.noted():
        check_keys(given, keys)
    sections: dict[str, Any] = {key: kind() for key, kind in SECTIONS.items()}
    for key, kind in SECTIONS.items():
        with problems.noted():
            own = given.get(key, {})
            sections[key] = parse_model(own)[0] if key == "model" else parse_section(kind, own, key)
    lists: dict[str, tuple[Any, ...]] = dict.fromkeys(GRID_KEYS, ())
    for key in GRID_KEYS:
        with problems.noted():
            lists[key] = _grid_list(given, key)
    variants = parse_variants(given, memo_folder, problems)
    ensembles, outside = listed_in("ensembles", variants), listed_in("outside", variants)
    listed = tuple(dict.fromkeys([*lists["encoder"], *lists["compare"]]))
    for labels, table, noun in (
        (ensembles, ENSEMBLE, "an ensemble"),
        (outside, OUTSIDE, "an outside row"),
    ):
        with problems.noted():
            _check_unlisted(labels, table, noun, listed, lists["decoders"])
    if given.get("decoders") in ([], ()) and not outside:
        problems.append("decoders is empty. List at least one, or add a captioner to variants.")
    with problems.noted("score.metrics: "):
        sections["score"].keys  # noqa: B018
    # Those whose fault has been noted.
    refused = {label for label, row in variants.items() if row is None} | {*ensembles, *outside}
    encoders, decoders = {}, {}
    for setting in ("encoder", "compare", "decoders") if lists["decoders"] or not outside else ():
        for label in (label for label in lists[setting] if label not in refused):
            with problems.noted():
                if setting == "decoders":
                    decoders[label] = decoder_variant(label, given, variants)
                else:
                    encoders[label] = encoder_variant(
                        label, setting, sections["extract"], variants, memo_folder
                    )
    problems.refuse()
    shared = {key: sections[key] for key in ("data", "finetune", "caption", "score", "runtime")}
    params = Params(lists["encoder"][0], encoders, decoders, lists["seeds"], **shared)
    joining = tuple(label for label, row in decoders.items() if not row.is_lora)
    grid = {"encoder": tuple(encoders), "decoder": joining, "seed": params.seeds}
    for label, row in ensembles.items():
        with problems.noted():
            if alone := {own.get("decoder") for own in row.patterns} & {*decoders} - {*joining}:
                raise UserError(
                    f"variants.{label} has the decoder {alone.pop()}, which writes with a "
                    "tokenizer of its own and so joins no ensemble. Take it out of the ensemble."
                )
            params.ensembles[label] = resolve_ensemble(row, grid, f"variants.{label}")
    with problems.noted():
        _check_finetuning(params)
    for rows in (encoders, decoders, ensembles, outside):
        with problems.noted():
            check_apart(rows)
    problems.refuse()
    idle = () if decoders else listed
    return replace(
        params, plugins=plugins_of(given), outside=outside, idle_encoders=idle, given=given
    )


def _check_unlisted(
    labels: Collection[str], table: str, noun: str, encoders: Sequence[str], decoders: Sequence[str]
) -> None:
    """For the variants that are rows by themselves, under `table` in a decoder's place."""
    for label in labels:
        if label in (*encoders, *decoders):
            raise UserError(
                f"{label} is {noun}, which is in the table as soon as it is in variants. "
                "Take it out of encoder, compare and decoders."
            )
        if table in decoders:
            raise UserError(
                f"variants.{table} has the name of {label}'s table. Give it another name."
            )


def _check_finetuning(params: Params) -> None:
    for label in params.finetune.decoders:
        if label not in params.decoders:
            raise UserError(
                f"finetune.decoders names '{label}', which is not in decoders. List it in both."
            )
        if params.decoders[label].is_lora:
            raise UserError(
                f"finetune.decoders names '{label}', which is tuned on the cached image tokens and "
                "leaves its vision tower as it is. Take it out of finetune.decoders."
            )
        if params.decoders[label].self_critical:
            raise UserError(
                f"finetune.decoders names '{label}', whose self-critical phase fine-tuning would "
                "undo. Take it out of finetune.decoders."
            )
    for label, variant in params.encoders.items():
        if params.finetune.decoders and (what := variant.why_not_tunable):
            raise UserError(
                f"{label} is {what}. Take it out of the table, or set finetune.decoders to []."
            )


def _grid_list(given: Mapping[str, Any], key: str) -> tuple[Any, ...]:
    if key not in given:
        raise UserError(f"The setting '{key}' is missing. Add it to the parameters.")
    if key == "encoder":
        return (cast_value(str, given[key], key),)
    items = cast_value(tuple[int, ...] if key == "seeds" else tuple[str, ...], given[key], key)
    if not items and key not in ("compare", "decoders"):
        raise UserError(f"{key} is empty. List at least one.")
    for seed, as_typed in zip(items, given[key], strict=True) if key == "seeds" else ():
        check_range("A seed in seeds", seed, 0, 2**32 - 1)
        if str(seed) != str(as_typed):  # DVC names the model's folder by the seed as typed
            raise UserError(f"seeds holds {as_typed!r}. Write it as {seed}.")
    return tuple(dict.fromkeys(items))


def project_here() -> tuple[Layout, Mapping[str, Any]] | None:
    """The project or run that the current folder is in, and its parameters, as yet unchecked."""
    try:
        layout = layout_of(find_project(Path.cwd(), or_run=True))
    except UserError:
        return None
    values = read_yaml(layout.root / "params.yaml")
    return layout, values if isinstance(values, Mapping) else {}


def plugins_from_here(given: Iterable[str]) -> list[str]:
    """A file that a command is given lies under the current folder, and not the project's."""
    return [str(Path(name).resolve()) if name.endswith(".py") else name for name in given]


def plugins_here(given: Iterable[str] | None) -> AbstractContextManager[None]:
    """Load the plug-ins that a command is given, after those of the project that it is run in."""
    layout, values = project_here() or (Layout(Path.cwd(), Path.cwd()), {})
    listed, own = plugins_of(values), plugins_from_here(given or ())
    return plugins_loaded([*map(layout.plugin, listed), *own], layout.module_folder(listed))
