"""The settings that are paths. A file that is made to be passed on has only their last names."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePath
from typing import Any

from captionbench.core.errors import UserError
from captionbench.core.git import keep_out_of_git
from captionbench.encoders.registry import HUB_NAME, HUB_PREFIX
from captionbench.experiment.layout import Layout, last_name
from captionbench.experiment.params import Params, overridden
from captionbench.scoring.registry import judge_of

# In a section or a variant. A word in the place of a path, such as `auto`, is its own last name.
OF_BULKY_FILES = ("dir", "weights", "features", "captioner", "metrics", "store", "spice_cache")
PATH_KEYS = (*OF_BULKY_FILES, "ids", "captions", "corenlp", "plugins")
Change = Callable[[str, str], str]  # of a setting and its path


def as_setting(path: Path, project: Path) -> str:
    """From the project or from `~` where it can be, so that params.yaml names no user."""
    as_typed = Path(os.path.normpath(path.expanduser().absolute()))  # with its links
    whole = path.expanduser().resolve()
    spellings = [as_typed, whole] if as_typed.resolve() == whole else [whole]
    for start, name in ((project, Path()), (Path.home(), Path("~"))):
        for own in spellings:
            if own.is_relative_to(start):
                return (name / own.relative_to(start)).as_posix()
    return whole.as_posix()


def with_last_names(values: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    return _changed(values, "", lambda _, path: last_name(path), layout)


def from_the_root(values: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    """For a run's folder that becomes a project, whose paths start from itself."""

    def moved(setting: str, path: str) -> str:
        place = layout.resolve(path)
        is_a_path = setting.rpartition(".")[2] in PATH_KEYS and place.exists()
        return as_setting(place, layout.root) if is_a_path else path

    return _changed(values, "", moved, layout)


def with_judges_named(params: Params, layout: Layout) -> Params:
    """A metric's key holds its judge, and heads a column in every table."""
    judges: dict[str, str] = {}

    def name(_: str, path: str) -> str:
        other = judges.setdefault(last_name(path), path)
        if layout.resolve(other) != layout.resolve(path):
            raise UserError(
                f"score.metrics names {other} and {path}, and tables show only a folder's last "
                "name. Rename one of them."
            )
        return last_name(path)

    metrics = _changed(params.score.metrics, "metrics", name, layout)
    score = replace(params.score, metrics=metrics if isinstance(metrics, str) else tuple(metrics))
    return replace(params, score=score, judges=judges)


def command_with_last_names(words: Sequence[str], layout: Layout) -> list[str]:
    """For `captionbench run` and `dvc exp run`."""
    cut = list(words)
    for place, (before, word) in enumerate(pairwise(words), 1):
        if before in ("run", "--out"):
            cut[place] = last_name(word)
        elif before == "-S":
            given, key = overridden({}, [word]), word.partition("=")[0]
            if (value := with_last_names(given, layout)) != given:
                for part in key.strip().lstrip("+").split("."):
                    value = value[part]
                cut[place] = f"{key}={json.dumps(value, ensure_ascii=False)}"
    return cut


def paths_in(
    values: Mapping[str, Any], layout: Layout, keys: tuple[str, ...] = PATH_KEYS
) -> list[tuple[str, Path]]:
    """Each with the setting that names it."""
    found = []

    def note(setting: str, path: str) -> str:
        if setting.rpartition(".")[2] in keys:
            found.append((setting, layout.resolve(path)))
        return path

    _changed(values, "", note, layout)
    return found


def keep_inputs_out_of_git(values: Mapping[str, Any], layout: Layout) -> None:
    """The photos, weights and stores that lie in a project, and all that a run's folder keeps."""
    paths = [path for _, path in paths_in(values, layout, OF_BULKY_FILES) if path.exists()]
    runtime = values.get("runtime")  # `init` has not checked it.
    paths.append(
        layout.store(str(runtime.get("store", "auto") if isinstance(runtime, Mapping) else "auto"))
    )
    if layout.base:
        paths += [layout.root / "data", layout.metrics / "report.html"]
    for path in paths:
        if layout.home in path.parents:
            keep_out_of_git(path)


def without_folders(message: str, values: Mapping[str, Any], layout: Layout) -> str:
    """The folders that the settings lead to are cut first, since their names may hold spaces."""
    folders = {path.parent for _, path in paths_in(values, layout)} | {layout.home, Path.home()}
    for folder in sorted(folders, reverse=True):  # each before those that it lies in
        if folder.name:
            message = message.replace(f"{folder}{os.sep}", "")
    return re.sub(r"(?<![\w:/])/([^\s/]+/)+", "", message)


def _changed(value: Any, setting: str, change: Change, layout: Layout) -> Any:
    if isinstance(value, Mapping):
        prefix = f"{setting}." if setting else ""
        return {
            name: _changed(own, f"{prefix}{name}", change, layout) for name, own in value.items()
        }
    if isinstance(value, list | tuple):
        return [_changed(own, setting, change, layout) for own in value]
    key = setting.rpartition(".")[2]
    if not isinstance(value, str) or key == "prompt":
        return value

    def checkpoint(name: str) -> str:
        """It is a folder, or a name on the hub."""
        place = re.sub("^hf[:/]", "", name)
        is_folder = layout.resolve(place).is_dir() or not HUB_NAME.fullmatch(HUB_PREFIX + place)
        return name.removesuffix(place) + change(setting, place) if is_folder else name

    if key == "captioner":
        return checkpoint(value)
    if key == "metrics":
        if not (judges := judge_of(value)):
            return value
        return value.removesuffix(judges) + "+".join(map(checkpoint, judges.split("+", 1)))
    # Such as data.annotations, or a plug-in's own setting.
    leads_away = PurePath(value).is_absolute() or value.startswith(("~", ".."))
    return change(setting, value) if key in PATH_KEYS or leads_away else value
