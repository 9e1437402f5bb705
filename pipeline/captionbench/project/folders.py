"""Where a project's inputs and unfinished work are."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from captionbench.storage import content_digest, renamed_when_whole

# Set in the environment of a stage that a worker runs.
AHEAD_OF_DVC = "CAPTIONBENCH_AHEAD_OF_DVC"


@dataclass(frozen=True)
class ProjectFolders:
    """`root` is the user's own project, also while DVC runs a copy of it somewhere else.

    `ahead_of_dvc` leaves finished work in place too, for DVC's own run of the stage to find.
    """

    root: Path
    ahead_of_dvc: bool = False

    @property
    def work(self) -> Path:
        return self.root / "data" / "work"

    def resolve(self, setting: str) -> Path:
        """A path from the parameters, which may be absolute, relative to the project or in `~`."""
        return (self.root / Path(setting).expanduser()).resolve()

    def produce(
        self, destination: Path, inputs: object, make: Callable[[Path], None], keep: bool = False
    ) -> None:
        """Have `make` fill a work folder named by `inputs`, and move its files to `destination`.

        Work that is already there is not done again. With `keep`, it stays for the next time.
        """
        key = content_digest(inputs)[:32]
        unfinished, finished = self.work / f"{key}.unfinished", self.work / key
        self.work.mkdir(parents=True, exist_ok=True)
        with FileLock(self.work / f"{key}.lock"):
            if not finished.is_dir():
                shutil.rmtree(unfinished, ignore_errors=True)
                unfinished.mkdir()
                make(unfinished)
                unfinished.rename(finished)
            destination.mkdir(parents=True, exist_ok=True)
            if self.ahead_of_dvc:
                shutil.copytree(finished, destination, copy_function=_link, dirs_exist_ok=True)
                return
            # Renamed first, so that a folder that is half emptied never passes for finished.
            source = finished if keep else finished.rename(unfinished)
            for file in sorted(source.iterdir()):
                _remove(destination / file.name)
                (shutil.copy if keep else shutil.move)(file, destination / file.name)
            if not keep:
                source.rmdir()


def _link(source: str, target: str) -> None:
    """In one step, since other workers may be reading the target."""
    with renamed_when_whole(Path(target)) as partial:
        try:
            os.link(source, partial)
        except OSError:  # a file system without hard links
            shutil.copy(source, partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
