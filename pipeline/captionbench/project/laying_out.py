"""Make a project, or bring one up to the installed release. No file of the user's is lost."""

import hashlib
import io
import shutil
import subprocess
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from captionbench.core.errors import UserError, some_of
from captionbench.core.installation import SOURCE_FILES
from captionbench.core.storage import content_digest, write_text
from captionbench.experiment.layout import Layout, is_run_folder, layout_of
from captionbench.experiment.outputs import (
    FOLDERS_BY_STAGE,
    NOT_RUN,
    OF_A_RUN,
    refuse_inputs_inside,
    refuse_strangers,
)
from captionbench.experiment.params import merged, read_yaml
from captionbench.experiment.path_settings import as_setting, from_the_root, keep_inputs_out_of_git
from captionbench.runners.template import (
    LAYOUT,
    LAYOUT_FILE,
    LINE_LISTS,
    laid_out,
    note_python,
    pipeline_digests,
    pipeline_files,
    template_text,
)

# An upgrade adds these in place of the defaults, so that it leaves splits and scores as they were.
NO_NEW_TRAINING = {"data": {"folds": "none"}, "score": {"further_seeds": False}}


@dataclass
class Outcome:
    """`kept` are files that both the user and the release have changed. Ours is FILE.new.

    `unused` are files that the user has changed and the release no longer has.
    """

    is_new: bool
    changed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    committed: bool = False
    was_a_run: bool = False


def lay_out(root: Path, data: Path | None = None) -> Outcome:
    """`data` becomes the setting data.dir."""
    _check(root, data.resolve() if data else None)
    before, wanted = laid_out(root), pipeline_files()
    is_a_run, defaults = is_run_folder(root), {"params.yaml": template_text("params.yaml")}
    if before is None:
        _refuse_other_files(root, wanted | ({} if is_a_run else defaults))
        refuse_strangers(root, *OF_A_RUN)
    outcome, before = Outcome(before is None, was_a_run=is_a_run), before or {}
    texts = {name: _with_lines(_text(root / name), template_text(name)) for name in LINE_LISTS}
    texts[".dvc/config"] = _text(root / ".dvc/config") or template_text(".dvc/config")
    own_values = _adopted(root) if is_a_run else _text(root / "params.yaml")
    texts["params.yaml"] = _parameters(
        root / "params.yaml", own_values, as_setting(data, root) if data else None
    )
    for name, text in wanted.items():
        own = _text(root / name)
        if own in (None, text) or content_digest(own) == before.get(name):
            texts[name] = text
        elif content_digest(text) != before.get(name):
            texts[f"{name}.new"] = text
            outcome.kept.append(name)
    for name in sorted(before.keys() - wanted.keys()):
        own = _text(root / name)
        if own is None:
            continue
        if content_digest(own) != before[name]:
            outcome.unused.append(name)
        elif root in (root / name).resolve().parents:
            (root / name).unlink()
            outcome.changed.append(name)
    # Before the others, so that a run that is stopped is not taken for a stranger's folder.
    LAYOUT.write_json(root / LAYOUT_FILE, {"files": before})
    for name, text in texts.items():
        if _text(root / name) != text:
            write_text(root / name, text)
            outcome.changed.append(name)
    LAYOUT.write_json(root / LAYOUT_FILE, {"files": pipeline_digests()})
    note_python(root)
    if not (root / "dvc.lock").exists():
        _lock_as_empty(root)
    outcome.committed = _start_history(root, [LAYOUT_FILE, "dvc.lock", *texts])
    keep_inputs_out_of_git(read_yaml(root / "params.yaml"), Layout(root, root))
    return outcome


def _check(root: Path, data: Path | None) -> None:
    if shutil.which("git") is None:
        raise UserError("git is not on PATH, and DVC's experiments need it. Install git.")
    if root.exists() and not root.is_dir():
        raise UserError(f"{root} is a file. Name a folder for the project.")
    if root == SOURCE_FILES or (root / "pipeline" / "captionbench").is_dir():
        raise UserError(
            f"{root} is a clone of captionbench, and so a project already. Use it as it is."
        )
    if data and not data.is_dir():
        raise UserError(f"--data {data} is not a folder. Name the one with photos and captions.")
    if data and root.is_relative_to(data):
        raise UserError(
            f"The project would lie inside --data {data}, and its files be taken for captions. "
            "Name a folder beside that one."
        )
    if data:
        refuse_inputs_inside(root, [("--data", data)])


def _lock_as_empty(root: Path) -> None:
    """Tell DVC that these stages' outputs are empty folders.

    Before any stage can object, `dvc exp run` deletes the whole of an output that it knows nothing
    of. In one that it knows, it spares what .dvcignore names.
    """
    listing = "[]"
    digest = hashlib.md5(listing.encode(), usedforsecurity=False).hexdigest() + ".dir"
    write_text(root / ".dvc/cache/files/md5" / digest[:2] / digest[2:], listing)
    stages = {
        stage: {"cmd": NOT_RUN, "outs": [{"path": output.folder, "hash": "md5", "md5": digest}]}
        for stage, output in FOLDERS_BY_STAGE.items()
    }
    YAML().dump({"schema": "2.0", "stages": stages}, root / "dvc.lock")


def _adopted(root: Path) -> str:
    """The settings that `captionbench run` left there, as a project has them."""
    values, text = from_the_root(read_yaml(root / "params.yaml"), layout_of(root)), io.StringIO()
    YAML().dump(values, text)
    return text.getvalue()


def _refuse_other_files(root: Path, texts: Mapping[str, str]) -> None:
    if taken := [name for name, text in texts.items() if _text(root / name) not in (None, text)]:
        raise UserError(
            f"{root} has its own {some_of(taken)}, so nothing was written. Name another folder, "
            "such as a new one inside it."
        )


def _text(path: Path) -> str | None:
    if not path.exists():
        return None
    try:
        return path.read_text(encoding="utf-8")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as that, and run this again.") from None


def _with_lines(own: str | None, ours: str) -> str:
    if not own:
        return ours
    lines = own.splitlines()
    missing = [line for line in ours.splitlines() if line not in lines]
    return "\n".join([*lines, *missing, ""]) if missing else own


def _parameters(path: Path, own: str | None, data: str | None) -> str:
    """With any setting that it lacks, since DVC refuses `-S` for those."""
    yaml, ours = YAML(), template_text("params.yaml")
    yaml.width, yaml.preserve_quotes = 4096, True
    text = own or ours
    try:
        values = yaml.load(text)
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML. Mend it here: {error}") from error
    if not isinstance(values, MutableMapping):
        raise UserError(f"{path} holds no settings. Move it away, and run this again.")
    added = _add_missing(values, merged(YAML(typ="safe").load(ours), NO_NEW_TRAINING))
    if data:
        values["data"] = values["data"] or {}
        values["data"]["dir"] = data
    elif not added:
        return text
    written = io.StringIO()
    yaml.dump(values, written)
    return written.getvalue()


def _add_missing(values: MutableMapping[str, Any], defaults: Mapping[str, Any]) -> bool:
    added = False
    for key, default in defaults.items():
        if key not in values:
            values[key], added = default, True
        elif isinstance(default, Mapping) and isinstance(values[key], MutableMapping):
            added |= _add_missing(values[key], default)
    return added


def _start_history(root: Path, names: list[str]) -> bool:
    """`dvc exp run` needs a commit to start from. A history that exists is left to its owner."""

    def git(*arguments: str) -> bool:
        command = ["git", "-C", str(root), *arguments]
        return not subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).returncode

    if not (root / ".git").exists() and not git("init"):
        raise UserError(f"`git init` failed in {root}. Run it there to see why, then this again.")
    if git("rev-parse", "--verify", "HEAD"):
        return False
    stand_ins = {"user.name": "captionbench", "user.email": "captionbench@localhost"}
    unset = (f"{key}={value}" for key, value in stand_ins.items() if not git("config", key))
    options = [word for setting in unset for word in ("-c", setting)]
    return git("add", "--force", "--", *names) and git(
        *options, "commit", "--message", "Lay out a captionbench project", "--", *names
    )
