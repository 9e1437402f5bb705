"""Which projects have used which work of a store, and whether a run is using it now."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from captionbench.core.storage import content_digest, write_text

SECONDS_FOR_A_RUN_TO_END = 2


class StoreUser:
    """The project in `home`, as a user of the store in `root`."""

    def __init__(self, root: Path, home: Path) -> None:
        self._root, self._home = root.resolve(), home.resolve()
        self._runs, self._projects = self._root / "runs", self._root / "projects"
        self._lock = self._runs / f"{uuid.uuid4().hex}.lock"
        self._is_host = self._root.is_relative_to(self._home)

    def note_use(self, folder: Path) -> None:
        with suppress(OSError):  # A store that others share may be read-only.
            self._notes.mkdir(parents=True, exist_ok=True)
            (self._notes / _note_name(folder)).touch()

    def forget(self, folder: Path) -> None:
        (self._notes / _note_name(folder)).unlink(missing_ok=True)

    def is_the_only_user(self, folder: Path) -> bool:
        """Work that bears no note, as that of earlier releases, is the host's."""
        users = [own for own in self._projects.glob("*") if (own / _note_name(folder)).exists()]
        return users == [self._notes] if users else self._is_host

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within the block, no cleaning starts. The system frees the lock of a killed run."""
        with ExitStack() as stack:
            with suppress(OSError), self._door():
                stack.callback(self._lock.unlink, missing_ok=True)
                stack.enter_context(FileLock(self._lock))
            yield

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """Whether no other run is using the store. Within the block, none starts."""
        with self._door():
            yield all(map(_has_ended, set(self._runs.glob("*.lock")) - {self._lock}))

    def _door(self) -> FileLock:
        if not self._root.exists():
            write_text(self._root / ".gitignore", "*\n")
        self._runs.mkdir(exist_ok=True)
        return FileLock(self._runs / "door")

    @cached_property
    def _notes(self) -> Path:
        # A host keeps its name when it is moved or copied, as its store goes with it. The inode
        # tells apart guests that have one path in different containers.
        if self._is_host:
            identity: object = os.path.relpath(self._home, self._root)
        else:
            identity = [str(self._home), self._home.stat().st_ino]
        return self._projects / content_digest(identity)[:16]


def _note_name(folder: Path) -> str:
    return f"{folder.parent.name}-{folder.stem}"


def _has_ended(lock: Path) -> bool:
    try:
        with FileLock(lock, timeout=SECONDS_FOR_A_RUN_TO_END):
            pass
    except (Timeout, PermissionError):
        return False
    lock.unlink(missing_ok=True)
    return True
