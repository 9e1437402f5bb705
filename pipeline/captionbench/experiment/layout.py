"""Where a run's inputs and outputs are. dvc.yaml names the same output paths."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Literal

from captionbench.captioning.members import Member
from captionbench.core.errors import UserError
from captionbench.core.storage import checked_path
from captionbench.datasets.settings import DEMO_DIR
from captionbench.experiment.label_paths import as_path

SIDES = ("run", "compare")
FoldNumber = int | Literal["all"]
# How params.yaml begins in a folder that `captionbench run` filled.
RUN_MARK = "# The settings of the last `captionbench run` into this folder. Its paths start from "
PLACE_MARK = "# This folder was then "  # its second line


@dataclass(frozen=True)
class Layout:
    """`root` gets the outputs, and `home` has the store.

    They differ for a study, and while DVC runs a copy of the project. Paths in the settings start
    from `base`, or else from `home`. `filled_at` is where a run's folder lay when it was filled.
    """

    root: Path
    home: Path
    base: Path | None = None
    filled_at: Path | None = None

    def resolve(self, setting: str) -> Path:
        """A path from the settings, which may be absolute, relative or in `~`.

        If a run's folder has been moved or copied, what came along with it goes first.
        """
        path = ((self.base or self.home) / checked_path(setting).expanduser()).resolve()
        if not self.filled_at or self.filled_at.anchor != path.anchor:
            return path
        moved = (self.root / os.path.relpath(path, self.filled_at)).resolve()
        return moved if moved.exists() else path

    def data_folder(self, setting: str) -> Path:
        """The demo set is generated when it is first asked for."""
        folder = self.resolve(setting)
        if folder == self.resolve(DEMO_DIR):
            from captionbench.datasets.demo import ensure_demo

            ensure_demo(folder)
        return folder

    def plugin(self, setting: str) -> str:
        """A file is taken from DVC's copy of the project, if git has put it there."""
        if not setting.endswith(".py"):
            return setting
        places = [self.resolve(setting)]
        if not self.base:
            places.insert(0, self.root / setting)
        if self.filled_at:
            places.append(self.kept_plugin(setting))
        return str(next(filter(Path.is_file, places), self.resolve(setting)))

    def module_folder(self, plugins: Iterable[str]) -> Path:
        """Where to look for the plug-ins that are named as modules."""
        packages = [name.partition(".")[0] for name in plugins if not name.endswith(".py")]
        places = (self.resolve(name + suffix) for name in packages for suffix in ("", ".py"))
        found = (place.parent for place in places if place.exists() and place.stem in packages)
        return next(found, self.base or self.home)

    def kept_plugin(self, setting: str) -> Path:
        """A run's copy of a plug-in's file, for a machine that has only the run's folder."""
        return self.root / "data" / "plugins" / Path(setting).name

    def store(self, setting: str) -> Path:
        return self.home / "data" / "store" if setting == "auto" else self.resolve(setting)

    @property
    def work(self) -> Path:
        """For logs, and memos of what is slow to find out."""
        return self.home / "data" / "work"

    @property
    def fingerprints(self) -> Path:
        return self.root / "data" / "fingerprints"

    def fingerprint(self, name: str) -> Path:
        kind, _, label = name.partition("/")
        return self.fingerprints / (f"{kind}/{as_path(label)}.json" if label else f"{kind}.json")

    @property
    def prepared(self) -> Path:
        return self.root / "data" / "prepared"

    @property
    def ensembles(self) -> Path:
        return self.root / "data" / "ensembles"

    @property
    def outside(self) -> Path:
        return self.root / "data" / "outside"

    @property
    def follow_up(self) -> Path:
        """It has the models and results of further seeds, as a side has its own."""
        return self.root / "data" / "follow_up"

    @property
    def final_model(self) -> Path:
        return self.follow_up / "final"

    @property
    def metrics(self) -> Path:
        return self.root / "metrics"

    @property
    def sides(self) -> list[Path]:
        """That of `encoder`, and that of `compare`."""
        return [self.root / "data" / side for side in SIDES]

    @property
    def stored_outputs(self) -> list[Path]:
        """The folders whose files are links to the store's."""
        return [self.prepared, *self.sides, self.ensembles, self.outside, self.follow_up]

    @property
    def unfinished(self) -> "Layout":
        """Where a run without DVC gathers its outputs until all are whole."""
        return replace(self, root=self.root / "data" / "unfinished")


def features_file(side: Path, encoder: str) -> Path:
    return side / "features" / f"{as_path(encoder)}.h5"


def model_folder(side: Path, cell: Member, tuned: bool = False) -> Path:
    return side / "models" / _cell_path(cell, "-tuned" if tuned else "")


def result_folder(side: Path, cell: Member) -> Path:
    return side / "results" / _cell_path(cell)


def fold_folder(parent: Path, number: FoldNumber) -> Path:
    return parent / (number if number == "all" else f"fold{number + 1}")


def lines_folder(side: Path, encoder: str) -> Path:
    """No decoder's name begins with an underscore."""
    return side / "results" / as_path(encoder) / "_lines"


def nearest_folder(side: Path, encoder: str) -> Path:
    return lines_folder(side, encoder).with_name("_nearest")


def untuned_folder(side: Path, encoder: str) -> Path:
    return lines_folder(side, encoder).with_name("_untuned")


def _cell_path(cell: Member, suffix: str = "") -> Path:
    return Path(as_path(cell.encoder), as_path(cell.decoder), f"seed{cell.seed}{suffix}")


def last_name(path: str) -> str:
    """The demo set's path is the same for all, and tells it from a user's folder named demo."""
    plain = PurePath(os.path.normpath(path))
    return DEMO_DIR if plain == PurePath(DEMO_DIR) else plain.name or path


def is_run_folder(folder: Path) -> bool:
    file = folder / "params.yaml"
    return file.is_file() and file.read_bytes().startswith(RUN_MARK.encode())


def layout_of(root: Path) -> Layout:
    if not is_run_folder(root):
        return Layout(root, root)
    first, _, rest = (root / "params.yaml").read_text(encoding="utf-8").partition("\n")
    base, second = Path(json.loads(first.removeprefix(RUN_MARK))), rest.partition("\n")[0]
    if second.startswith(PLACE_MARK):
        return Layout(root, root, base, Path(json.loads(second.removeprefix(PLACE_MARK))))
    # An earlier release noted no place. Its default one was in `base`.
    return Layout(root, root, base, root if base.exists() else base / root.name)


def find_project(start: Path, or_run: bool = False) -> Path:
    """With `or_run`, a folder that `captionbench run` filled will do."""
    for folder in (start, *start.parents):
        is_project = (folder / "dvc.yaml").is_file() and (folder / "studies").is_dir()
        if is_project or (or_run and is_run_folder(folder)):
            return folder
    of_a_run = " or to the --out folder of a run" if or_run else ""
    raise UserError(
        f"{start} is not in a captionbench project, with dvc.yaml and studies/. Change to one"
        f"{of_a_run}, or make one with `captionbench init DIR`."
    )
