"""A study's file. docs/studies.md describes its keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from captionbench.core.errors import UserError, did_you_mean
from captionbench.core.settings import cast_value, check_keys, check_range
from captionbench.experiment.params import (
    SECTIONS,
    merged,
    overridden,
    read_yaml,
    without_ensembles,
)

INHERITED = ("encoders", "decoders", "seeds", "variants", "recipe", "rows")
KEYS = ("title", "extends", *INHERITED, "beams", "examples", "paper", "contrasts")


@dataclass(frozen=True)
class Paper:
    figures: Path
    source: str


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    encoders: tuple[str, ...]
    decoders: tuple[str, ...]
    variants: Mapping[str, Any]
    recipe: Mapping[str, Any]
    rows: Literal["encoders", "decoders"]
    beams: tuple[int, ...]
    examples: int
    paper: Paper | None
    seeds: tuple[int, ...] = ()  # none: the project's
    contrasts: tuple[tuple[str, ...], ...] = ()


def study_names(folder: Path) -> list[str]:
    return sorted(file.stem for file in folder.glob("*.yaml") if not file.name.startswith("."))


def read_study(folder: Path, name: str) -> Study:
    name = name.removeprefix(f"{folder.name}/").removesuffix(".yaml")
    values = _with_inherited(folder, name, ())
    try:
        return _parse(values, folder, name)
    except UserError as error:
        raise UserError(f"{folder / name}.yaml: {error}") from error


def _with_inherited(folder: Path, name: str, children: tuple[str, ...]) -> dict[str, Any]:
    names, path = study_names(folder), folder / f"{name}.yaml"
    if name not in names:
        raise UserError(
            f"There is no study {path}. {did_you_mean(name, names)} "
            f"The studies are: {', '.join(names) or 'none'}."
        )
    if name in children:
        raise UserError(f"{path} extends itself, through {children[-1]}. Remove one `extends`.")
    content = read_yaml(path)
    try:
        values = dict(check_keys(content, KEYS))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    if "extends" not in values:
        return values
    parent = _with_inherited(folder, str(values["extends"]), (*children, name))
    return merged({key: parent[key] for key in INHERITED if key in parent}, values)


def _parse(values: Mapping[str, Any], folder: Path, name: str) -> Study:
    def typed(key: str, hint: Any, default: object) -> Any:
        return cast_value(hint, values.get(key, default), key)

    lists = {key: typed(key, tuple[str, ...], []) for key in ("encoders", "decoders")}
    if empty := [key for key, names in lists.items() if not names]:
        raise UserError(f"{empty[0]} is missing or empty. List at least one.")
    variants = values.get("variants") or {}
    if not isinstance(variants, Mapping):
        raise UserError(f"variants is {variants!r}. Make it a mapping from names to variants.")
    beams, examples = typed("beams", tuple[int, ...], []), typed("examples", int, 0)
    for beam in beams:
        check_range("A size in beams", beam, 1, 1000)
    check_range("examples", examples, 0, 1000)
    contrasts = typed("contrasts", tuple[tuple[str, ...], ...], [])
    for pair in contrasts:
        if len(pair) != 2 or len({*pair} & {*lists["decoders"]}) != 2:
            raise UserError(
                f"contrasts has {list(pair)}. Make each a pair of the study's decoders."
            )
    return Study(
        name=name,
        title=typed("title", str, name),
        **lists,
        variants=variants,
        recipe=check_keys(values.get("recipe") or {}, SECTIONS, "recipe"),
        rows=typed("rows", Literal["encoders", "decoders"], "decoders"),
        beams=tuple(sorted(set(beams))),
        examples=examples,
        paper=_paper(values["paper"], folder) if "paper" in values else None,
        seeds=typed("seeds", tuple[int, ...], []),
        contrasts=contrasts,
    )


def _paper(values: object, folder: Path) -> Paper:
    given = check_keys(values, ["figures", "source"], "paper")
    figures = folder / cast_value(str, given.get("figures"), "paper.figures")
    if not figures.is_file():
        raise UserError(f"paper.figures names {figures}, which does not exist. Check the name.")
    return Paper(figures, cast_value(str, given.get("source"), "paper.source"))


def plan_parameters(
    study: Study,
    project: Mapping[str, Any],
    overrides: Sequence[str] = (),
    encoders: Sequence[str] = (),
    own_recipe: bool = False,
) -> dict[str, Any]:
    """`overrides` are KEY=VALUE. With `own_recipe`, the study's recipe is left out.

    A study trains what it lists, so it gets neither folds nor further seeds unasked. Its search
    is the papers', which allows repeats.
    """
    first, *others = dict.fromkeys(encoders or study.encoders)
    grid: dict[str, Any] = {"encoder": first, "compare": others, "decoders": list(study.decoders)}
    if study.seeds:
        grid["seeds"] = list(study.seeds)
    values = merged(without_ensembles(project), grid | {"score": {"further_seeds": False}})
    if isinstance(values["data"], Mapping) and values["data"].get("folds", "auto") == "auto":
        values = merged(values, {"data": {"folds": "none"}})
    if isinstance(own := values["caption"], Mapping) and own.get("block_repeats", "auto") == "auto":
        values = merged(values, {"caption": {"block_repeats": 0}})
    values["variants"].update(study.variants)
    if not own_recipe:
        values = merged(values, study.recipe)
    for override in overrides:
        changes = overridden({}, [override])
        if "encoder" in changes or "compare" in changes:
            raise UserError(f"-S {override}: a study has one list of encoders. Use --encoders A,B.")
        if study.beams and isinstance(own := changes.get("caption"), Mapping) and "beam" in own:
            raise UserError(
                f"-S {override}: this study tries its own beams. Change `beams` in its file."
            )
    values = overridden(values, overrides)
    if isinstance(values["finetune"], Mapping) and values["finetune"].get("decoders") == "all":
        values = merged(values, {"finetune": {"decoders": values["decoders"]}})
    return values
