"""Options that stand for settings, such as --encoder. Neither may drop the other."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML

from captionbench.core.errors import UserError
from captionbench.core.settings import cast_value, dotted
from captionbench.experiment.params import default_values, overridden, plugins_of


def given_twice(what: str, one: object, other: object) -> UserError:
    return UserError(f"{what} is given twice, as {one} and as {other}. Leave one of them out.")


def with_overrides(options: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """`options` are by the setting that each stands for, and None if not given. Plug-ins add up."""
    options = {key: value for key, value in options.items() if value is not None}
    settings = overridden({}, overrides)
    if "plugins" in options:
        settings["plugins"] = [*plugins_of(settings), *options.pop("plugins")]
    for key in options.keys() & settings.keys():
        if settings[key] != options[key]:
            raise given_twice(key, options[key], f"-S {key}={settings[key]}")
    return options | settings


def with_encoders(names: Sequence[str], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The first is `encoder`, and the others come before those that `compare` names."""
    if changes.get("encoder", names[0]) != names[0]:
        raise given_twice("The encoder under test", names[0], f"encoder={changes['encoder']}")
    more = cast_value(tuple[str, ...], changes.get("compare", []), "compare")
    return {**changes, "encoder": names[0], "compare": [*names[1:], *more]}


def refuse_grid(changes: Mapping[str, Any]) -> None:
    """For a ranking, which would pass over these settings."""
    for key in ("encoder", "encoders", "compare"):
        if key in changes:
            raise UserError(
                f"A ranking does not use the setting {key}. Name its encoders with --encoder (in "
                "Python, encoders=)."
            )


def as_overrides(values: Mapping[str, Any]) -> list[str]:
    """The `-S` options that make `values` of the defaults, apart from `data.dir`."""
    defaults = dotted(default_values())
    changed = (
        f"{key}={as_value(value)}"
        for key, value in dotted(values).items()
        if key != "data.dir" and (key not in defaults or value != defaults[key])
    )
    return [word for change in changed for word in ("-S", change)]


def as_value(value: object) -> str:
    if isinstance(value, str) and value.isidentifier() and YAML(typ="safe").load(value) == value:
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ": "))
