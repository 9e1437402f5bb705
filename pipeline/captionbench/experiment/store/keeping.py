"""Finished work, by the key of what it computes. docs/formats.md describes the folder."""

import re
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from captionbench.core.errors import UserError, warn
from captionbench.core.storage import (
    StoredFormat,
    content_digest,
    file_digest,
    link_or_copy,
    read_json_if_whole,
    remove_folder,
    write_json,
)
from captionbench.experiment.store.old_keys import KINDS_WITH_OLD_KEYS, inputs_today
from captionbench.experiment.store.users import StoreUser

STEP, STEP_FILE = StoredFormat("step", 1), "step.json"
_NAMED_BY_KEY = re.compile(r"[0-9a-f]{32}(\.(json|lock|old|progress|unfinished))?")


@dataclass(frozen=True)
class Key:
    """`inputs` is all that a piece of work depends on, as JSON."""

    kind: str
    inputs: Mapping[str, Any]

    @cached_property
    def digest(self) -> str:
        return content_digest([self.kind, self.inputs])[:32]


@dataclass(frozen=True)
class Finished:
    """A step's output. `files` has the SHA-256 of each, by its path from `folder`."""

    folder: Path
    key: Key
    files: Mapping[str, str]

    @classmethod
    def read(cls, folder: Path) -> "Finished | None":
        try:
            content = STEP.read_json(folder / STEP_FILE)
            return cls(folder, Key(content["kind"], content["inputs"]), dict(content["files"]))
        except (UserError, KeyError, TypeError, ValueError):
            return None

    def link_into(self, destination: Path) -> None:
        for name in (*self.files, STEP_FILE):
            link_or_copy(self.folder / name, destination / name)


@dataclass(frozen=True)
class Force:
    """Steps of these `kinds` are done again, once each for the run that `token` stands for."""

    token: str
    kinds: Collection[str] | None = None


class Store:
    """`home` is the folder of the project that uses it."""

    def __init__(self, root: Path, force: Force | None = None, home: Path | None = None) -> None:
        self.root, self.force, self._home = root, force, home or root
        self.user = StoreUser(root, self._home)
        self.old_folders: dict[str, dict[str, Path]] = {}  # by kind and today's digest

    def unforced(self) -> "Store":
        return Store(self.root, home=self._home)

    def folder_of(self, key: Key) -> Path:
        return self.root / key.kind / key.digest

    def forces(self, kind: str) -> bool:
        return bool(self.force and (self.force.kinds is None or kind in self.force.kinds))

    def find(self, key: Key) -> Finished | None:
        found = self.whole(folder := self.folder_of(key)) or self._under_old_key(key)
        if self.force and self.forces(key.kind):
            return found if _note(folder).get("run") == self.force.token else None
        return found

    def get(self, key: Key, make: Callable[[Path, Path], None], label: str = "") -> Finished:
        """From the store, or else made now. Of two runs that want it, one waits for the other.

        `make` fills the first folder. The second outlasts a stop, for work that can go on.
        """
        if found := self.find(key):
            self.user.note_use(found.folder)
            return found
        self.user.note_use(folder := self.folder_of(key))
        with self._locked(folder, name := f"{key.kind} {label}".strip()):
            if found := self.find(key):
                return found
            if folder.is_dir() and not self.whole(folder):
                warn(f"A file of {name} is damaged, so it is made again.")
            unfinished = folder.with_suffix(".unfinished")
            remove_folder(unfinished)
            unfinished.mkdir()
            make(unfinished, folder.with_suffix(".progress"))
            return self._finish(key, unfinished)

    def take_in(self, key: Key, files: Mapping[str, Path]) -> Finished:
        """Work whose `files` are already made."""

        def link(folder: Path, progress: Path) -> None:
            for name, file in files.items():
                link_or_copy(file, folder / name)

        return self.get(key, link)

    def whole(self, folder: Path) -> Finished | None:
        """None if it is absent or damaged. A file is read again only if it has been touched."""
        found = Finished.read(folder)
        if found is None or found.key.digest != folder.name:
            distrust(folder / STEP_FILE)
            return None
        note, stamps = _note(folder), _stamps(found)
        touched = [name for name in found.files if note.get("stamps", {}).get(name) != stamps[name]]
        damaged = [
            name
            for name in touched
            if not stamps[name] or file_digest(folder / name) != found.files[name]
        ]
        for name in damaged:
            distrust(folder / name)
        if touched and not damaged:
            with suppress(OSError):  # A store that others share may be read-only.
                write_json(folder.with_suffix(".json"), {**note, "stamps": stamps})
        return None if damaged else found

    def finished(self, *kinds: str) -> list[Finished]:
        """All of these kinds that is whole, from the newest back, with the keys of today."""
        paths = (path for kind in kinds for path in self.root.glob(f"{kind}/*"))
        folders = [path for path in paths if not path.suffix]
        folders.sort(key=lambda folder: folder.stat().st_mtime_ns, reverse=True)
        return [
            replace(
                one, key=Key(one.key.kind, inputs_today(one.key.kind, one.key.inputs, one.folder))
            )
            for one in filter(None, map(self.whole, folders))
        ]

    def remove(self, folder: Path) -> None:
        """With its unfinished work. Call it only while no run uses the store."""
        _discard(folder)
        for suffix in (".unfinished", ".progress"):
            remove_folder(folder.with_suffix(suffix))
        for suffix in (".json", ".lock"):
            folder.with_suffix(suffix).unlink(missing_ok=True)

    def paths(self, kinds: Collection[str]) -> list[Path]:
        """Only those that are named by a key, since `runtime.store` may name any folder."""
        paths = (path for kind in kinds for path in self.root.glob(f"{kind}/*"))
        return [path for path in paths if _NAMED_BY_KEY.fullmatch(path.name)]

    def _under_old_key(self, key: Key) -> Finished | None:
        if key.kind in KINDS_WITH_OLD_KEYS and key.kind not in self.old_folders:
            stored = reversed(self.finished(key.kind))
            old = (one for one in stored if one.key.digest != one.folder.name)
            self.old_folders[key.kind] = {one.key.digest: one.folder for one in old}
        folder = self.old_folders.get(key.kind, {}).get(key.digest)
        return self.whole(folder) if folder else None

    def _finish(self, key: Key, unfinished: Path) -> Finished:
        folder = self.folder_of(key)
        paths = sorted(path for path in unfinished.rglob("*") if path.is_file())
        files = {path.relative_to(unfinished).as_posix(): file_digest(path) for path in paths}
        STEP.write_json(
            unfinished / STEP_FILE, {"kind": key.kind, "inputs": key.inputs, "files": files}
        )
        _discard(folder)
        found = Finished(unfinished.rename(folder), key, files)
        token = self.force and self.force.token
        write_json(folder.with_suffix(".json"), {"stamps": _stamps(found), "run": token})
        remove_folder(folder.with_suffix(".progress"))
        return found

    @contextmanager
    def _locked(self, folder: Path, name: str) -> Iterator[None]:
        from filelock import FileLock, Timeout

        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock"))
        try:
            lock.acquire(timeout=1)
        except Timeout:
            warn(f"Another run is at the same step, {name}. Waiting for it.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


def distrust(file: Path) -> None:
    """Its twin in DVC's cache is the same file, and DVC checks there only what is writable."""
    with suppress(OSError):
        if not (mode := file.stat().st_mode) & stat.S_IWUSR:
            file.chmod(mode | stat.S_IWUSR)


def _note(folder: Path) -> dict[str, Any]:
    """What holds for this copy alone, and so is not in the step's own file."""
    return read_json_if_whole(folder.with_suffix(".json")) or {}


def _stamps(found: Finished) -> dict[str, list[int]]:
    stamps: dict[str, list[int]] = {name: [] for name in found.files}
    for name in found.files:
        with suppress(FileNotFoundError):
            status = (found.folder / name).stat()
            stamps[name] = [status.st_size, status.st_mtime_ns]
    return stamps


def _discard(folder: Path) -> None:
    """Renamed first, so that a folder that is half emptied never passes for finished."""
    if folder.is_dir():
        remove_folder(folder.with_suffix(".old"))
        folder.rename(folder.with_suffix(".old"))
    remove_folder(folder.with_suffix(".old"))
