"""The commands that make a run again, as it is or with other settings."""

import io
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from captionbench.core.installation import as_command
from captionbench.experiment.options import as_overrides, as_value
from captionbench.experiment.params import default_values, merged, overridden
from captionbench.experiment.path_settings import with_last_names
from captionbench.experiment.plan import Plan
from captionbench.experiment.run_folder import DEFAULT_OUT
from captionbench.reporting.evidence import Repeat
from captionbench.reporting.next_step import MINUTES
from captionbench.reporting.search import Search


def repeat_of(plan: Plan, search: Search | None = None) -> Repeat:
    """Paths are cut short in all that is for passing on."""
    layout = plan.bench.layout
    given = merged(default_values(), plan.params.given)
    given = merged(given, {"caption": {"beam": plan.params.caption.beam}})  # which a study changes
    values = {key: own for key, own in with_last_names(given, layout).items() if key != "runtime"}
    text, yaml = io.StringIO(), YAML()
    yaml.default_flow_style = None
    yaml.dump(values, text)

    passed_on = here = partial(_run_command, values, [])
    if layout.base:
        out = (
            os.path.relpath(layout.root) if layout.root.is_relative_to(layout.base) else layout.root
        )
        options = [] if out == DEFAULT_OUT else ["--out", out]
        here = partial(_run_command, given, options)
        if search:
            cut = with_last_names({**search.asked, "runtime": {}}, layout)
            passed_on = partial(_search_command, cut, search.names, passed_on)
            here = partial(_search_command, search.asked, [*search.names, *options], here)
    elif layout.root.joinpath("dvc.yaml").is_file():
        passed_on = here = partial(_dvc_command)
    commit = "" if layout.base else _commit(layout.home)
    command, today = _run_command(values, [], {}), date.today().isoformat()
    return Repeat(command, values, text.getvalue(), passed_on, here, commit, today)


def _run_command(
    values: Mapping[str, Any], options: list[str | Path], changes: Mapping[str, Any]
) -> str:
    values = overridden(values, _assignments(changes))
    rows, encoders = [], [values["encoder"], *values["compare"]]
    if decoders := values["decoders"]:  # No option says that there are none.
        rows = [f"--encoder={name}" for name in encoders] + [
            f"--decoder={name}" for name in decoders
        ]
        values = {
            key: own for key, own in values.items() if key not in ("encoder", "compare", "decoders")
        }
    data = values["data"]["dir"]
    return as_command("captionbench", "run", data, *rows, *as_overrides(values), *options)


def _search_command(
    asked: Mapping[str, Any],
    options: Sequence[str | Path],
    otherwise: Callable[[Mapping[str, Any]], str],
    changes: Mapping[str, Any],
) -> str:
    if MINUTES not in changes:
        return otherwise(changes)
    words = [asked["data"]["dir"], "--minutes", f"{changes[MINUTES]:g}", *as_overrides(asked)]
    return as_command("captionbench", "run", *words, *options)


def _dvc_command(changes: Mapping[str, Any]) -> str:
    options = [word for change in _assignments(changes) for word in ("-S", change)]
    return as_command("dvc", "exp", "run", *options) if changes else "dvc repro"


def _assignments(changes: Mapping[str, Any]) -> list[str]:
    return [f"{key}={as_value(value)}" for key, value in changes.items()]


def _commit(repository: Path) -> str:
    """Empty without git, or before a first commit."""
    try:
        command = ["git", "rev-parse", "--short", "HEAD"]
        return subprocess.check_output(
            command, cwd=repository, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
