"""A study's parameters: the project's, then the study's, then the command line's."""

from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML, YAMLError

from captionbench.errors import UserError
from captionbench.studies.definition import Study, merged

# As YAML, `007` would be a number and `set #2` would end at the `#`.
PATH_KEYS = ("data.dir", "extract.weights", "score.corenlp", "score.spice_cache")


def plan_parameters(
    study: Study,
    project: Mapping[str, Any],
    overrides: Sequence[str] = (),
    encoders: Sequence[str] = (),
    own_recipe: bool = False,
) -> dict[str, Any]:
    """`overrides` are KEY=VALUE. With `own_recipe`, the study's recipe is left out."""
    first, *others = dict.fromkeys(encoders or study.encoders)
    grid: dict[str, Any] = {"encoder": first, "compare": others, "decoders": list(study.decoders)}
    if study.seeds:
        grid["seeds"] = list(study.seeds)
    values = merged(project, {**grid, "finetune": {"decoders": []}})
    # The project's ensembles are of its own grid.
    own = (project.get("variants") or {}).items()
    values["variants"] = {k: v for k, v in own if not isinstance(v, Mapping) or "ensemble" not in v}
    values["variants"].update(study.variants)
    if not own_recipe:
        values = merged(values, study.recipe)
    for override in overrides:
        values = merged(values, _parse_override(override))
    if isinstance(values["finetune"], Mapping) and values["finetune"].get("decoders") == "all":
        values = merged(values, {"finetune": {"decoders": values["decoders"]}})
    return values


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    key = key.strip().lstrip("+")
    if not equals:
        raise UserError(f"-S {override} has no value. Write it as -S {key}=VALUE.")
    if key in ("encoder", "compare"):
        raise UserError(f"-S {override}: a study has one list of encoders. Use --encoders A,B.")
    value: Any = text
    if key not in PATH_KEYS or text[:1] in ("'", '"'):
        try:
            value = YAML(typ="safe").load(text)
        except YAMLError as error:
            raise UserError(
                f"-S {override}: the value is not valid YAML. Write it as in params.yaml."
            ) from error
    for part in reversed(key.split(".")):
        value = {part: value}
    return value
