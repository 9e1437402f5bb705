"""What the page tells a reader who wants to make the run again."""

import io
import json
import subprocess
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from captionbench.core.installation import as_command
from captionbench.experiment.params import default_values, merged
from captionbench.experiment.path_settings import with_last_names
from captionbench.experiment.plan import Plan
from captionbench.reporting.evidence import Repeat

SEEDS_TO_SETTLE = 3


def repeat_of(plan: Plan) -> Repeat:
    """Paths are cut to their last part, since the page is for passing on."""
    params, defaults = plan.params, default_values()
    values = with_last_names(merged(defaults, params.given), plan.bench.layout)
    values["caption"]["beam"] = params.caption.beam  # which a study changes
    del values["runtime"]
    text, yaml = io.StringIO(), YAML()
    yaml.default_flow_style = None
    yaml.dump(values, text)

    def command(values: Mapping[str, Any]) -> str:
        changes = (word for change in _changes(values, defaults) for word in ("-S", change))
        return as_command("captionbench", "run", values["data"]["dir"], *changes)

    unused = (seed for seed in range(2 * SEEDS_TO_SETTLE) if seed not in params.seeds)
    seeds = [*params.seeds, *unused][: max(SEEDS_TO_SETTLE, len(params.seeds))]
    with_seeds, commit = command({**values, "seeds": seeds}), ""
    if plan.bench.layout.base is None:  # in a project
        commit = _commit(plan.bench.layout.home)
        if plan.bench.layout.root.joinpath("dvc.yaml").is_file():
            with_seeds = as_command("dvc", "exp", "run", "-S", f"seeds={_as_value(seeds)}")
    return Repeat(command(values), with_seeds, text.getvalue(), commit, date.today().isoformat())


def _changes(values: Mapping[str, Any], defaults: Mapping[str, Any], at: str = "") -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _changes(value, defaults.get(key) or {}, f"{at}{key}.")
        elif at + key != "data.dir" and (key not in defaults or value != defaults[key]):
            yield f"{at}{key}={_as_value(value)}"


def _as_value(value: object) -> str:
    if isinstance(value, str) and value.isidentifier() and YAML(typ="safe").load(value) == value:
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ": "))


def _commit(repository: Path) -> str:
    """Empty without git, or before a first commit."""
    try:
        command = ["git", "rev-parse", "--short", "HEAD"]
        return subprocess.check_output(
            command, cwd=repository, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
