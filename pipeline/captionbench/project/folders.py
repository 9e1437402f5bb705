"""Where a project's inputs and unfinished work are."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from captionbench.core.errors import warn
from captionbench.core.storage import content_digest, link_or_copy, write_json

# Set in the environment of a stage that a worker runs.
AHEAD_OF_DVC = "CAPTIONBENCH_AHEAD_OF_DVC"


@dataclass(frozen=True)
class ProjectFolders:
    """`root` is the user's own project, also while DVC runs a copy of it somewhere else.

    `ahead_of_dvc` leaves finished work in place too, for DVC's own run of the stage to find.
    With `dvc_lock`, it stays until that file records it: DVC may be killed while it hashes an
    output, and deletes the output before it runs the stage again.
    """

    root: Path
    ahead_of_dvc: bool = False
    dvc_lock: Path | None = None

    @property
    def work(self) -> Path:
        return self.root / "data" / "work"

    def resolve(self, setting: str) -> Path:
        """A path from the parameters, which may be absolute, relative to the project or in `~`."""
        return (self.root / Path(setting).expanduser()).resolve()

    def progress(self, inputs: object) -> Path:
        """A folder for `produce`'s maker, which lasts until the work on these inputs is whole."""
        return self._finished(inputs).with_suffix(".progress")

    def produce(
        self, destination: Path, inputs: object, make: Callable[[Path], None], keep: bool = False
    ) -> None:
        """Have `make` fill a work folder named by `inputs`, and put its files in `destination`.

        Work that is already there is not done again. With `keep`, it stays for the next time.
        """
        finished = self._finished(inputs)
        unfinished = finished.with_suffix(".unfinished")
        self.work.mkdir(parents=True, exist_ok=True)
        with _locked(finished.with_suffix(".lock"), destination):
            if not finished.is_dir():
                shutil.rmtree(unfinished, ignore_errors=True)
                unfinished.mkdir()
                make(unfinished)
                unfinished.rename(finished)
            shutil.rmtree(finished.with_suffix(".progress"), ignore_errors=True)
            shutil.copytree(finished, destination, copy_function=link_or_copy, dirs_exist_ok=True)
            if keep or self.ahead_of_dvc:
                return
            if self.dvc_lock and self.dvc_lock.is_file():
                size = sum(file.stat().st_size for file in finished.rglob("*") if file.is_file())
                note = [str(self.dvc_lock), self.dvc_lock.stat().st_mtime_ns, size]
                write_json(finished.with_suffix(".handed"), note)
            else:
                _discard(finished)

    def settle(self) -> None:
        """At the start of a stage: drop the finished work that DVC has recorded since."""
        for note in self.work.glob("*.handed"):
            with suppress(Timeout, OSError), FileLock(note.with_suffix(".lock"), timeout=0):
                if _is_recorded(note):
                    _discard(note.with_suffix(""))
                note.unlink()

    def _finished(self, inputs: object) -> Path:
        return self.work / content_digest(inputs)[:32]


@contextmanager
def _locked(path: Path, destination: Path) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        warn(f"Another run is making the same {destination}. Waiting for it.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _is_recorded(note: Path) -> bool:
    try:
        name, written, size = json.loads(note.read_text(encoding="utf-8"))
        lock = Path(name)
        text = lock.read_text(encoding="utf-8")
        return lock.stat().st_mtime_ns != written and f"size: {size}\n" in text
    except (OSError, ValueError):  # such as the lock of a queued run, whose folder is gone
        return True


def _discard(finished: Path) -> None:
    """Renamed first, so that a folder that is half emptied never passes for finished."""
    if finished.is_dir():
        shutil.rmtree(finished.rename(finished.with_suffix(".unfinished")), ignore_errors=True)
