"""Files that a command is asked to write. It replaces only what it wrote itself, unless told to.

Formats such as COCO's have no room for a mark, so the user's cache notes each file's digest.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from captionbench.core.errors import UserError
from captionbench.core.storage import checked_path, content_digest, file_digest, renamed_when_whole

# In a project or a run's folder.
EMPTIED_BY_RUNS = (
    *(f"data/{name}" for name in ("fingerprints", "prepared", "ensembles", "outside", "follow_up")),
    *(f"data/{s}/{kind}" for s in ("run", "compare") for kind in ("features", "models", "results")),
    "metrics/paper",
)


@dataclass(frozen=True)
class NamedOutput:
    """`option` is the command's, such as --coco."""

    option: str
    path: Path
    overwrite: bool = False

    def check(self, inputs: Collection[Path]) -> None:
        path, given = self.path, f"{self.option} {self.path}"
        if path.is_dir():
            raise UserError(f"{given} is a folder. Name a file.")
        if path.exists():
            if not path.is_file():
                raise UserError(f"{given} is no ordinary file. Name one.")
            if path.resolve() in inputs:
                raise UserError(f"{given} is an input of this command. Choose another name.")
            if not self.overwrite and path.stat().st_size and not self._note(path).exists():
                raise UserError(
                    f"{given} exists, and is not as an earlier {self.option} wrote it. Choose "
                    "another name, or replace it with --overwrite (in Python, overwrite=True)."
                )
        check_writable(path.resolve().parent, given)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a scratch path, whose file takes this one's place once it is whole."""
        with renamed_when_whole(self.path.resolve()) as partial:
            yield partial
            with suppress(OSError):  # Without the note, the next call has to ask.
                (note := self._note(partial)).parent.mkdir(parents=True, exist_ok=True)
                note.touch()

    def _note(self, file: Path) -> Path:
        name = content_digest([self.option, file_digest(file)])[:32]
        return user_cache_path("captionbench") / "written" / name


def check_named_outputs(outputs: Iterable[NamedOutput | None], inputs: Iterable[object]) -> None:
    """Call it before the work starts. Of `inputs`, only the paths count."""
    files = {checked_path(one).resolve() for one in inputs if isinstance(one, str | os.PathLike)}
    for output in filter(None, outputs):
        output.check(files)


def check_writable(folder: Path, given: str) -> None:
    """It need not exist yet. `given` is how the user named the output."""
    for root in (one for one in folder.parents if (one / "params.yaml").is_file()):
        for name in (name for name in EMPTIED_BY_RUNS if folder.is_relative_to(root / name)):
            raise UserError(
                f"{given} would lie in {root / name}, which a run replaces. Choose another folder."
            )
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        cause = "you may not write there" if nearest.is_dir() else "it is no folder"
        raise UserError(f"{given} cannot be written in {nearest}, as {cause}. Choose another.")
