"""Files that are whole or absent, and that say which format and version they are in."""

import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from captionbench.core.errors import UserError

# A negative integer is a number to a spreadsheet, not a formula.
_FORMULA = re.compile(r"(?!-[0-9]+\Z)(\s*[=+\-@]|[\t\r\n])")


@contextmanager
def renamed_when_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces it if the block ends without error.

    Replacing, unlike writing in place, is also safe for a file hard-linked into DVC's cache.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def folder_replaced_when_whole(folder: Path) -> Iterator[Path]:
    """Likewise an empty scratch folder, which takes the place of all that `folder` holds."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", f"{folder.name}.", folder.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        try:
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)


def checked_path(given: str | os.PathLike[str]) -> Path:
    """Python raises a bare `ValueError` wherever such a path is first used."""
    with suppress(UnicodeEncodeError):
        if b"\0" not in os.fsencode(given):
            return Path(given)
    raise UserError(
        f"{os.fspath(given)!r} is no path, as it holds a character that no file's name can have. "
        "Check the path."
    )


def link_or_copy(source: Path | str, target: Path | str) -> None:
    """In one step, since other processes may be reading the target."""
    with renamed_when_whole(Path(target)) as partial:
        try:
            os.link(source, partial)
        except OSError:  # a file system without hard links
            shutil.copy(source, partial)


def remove_file(file: Path) -> None:
    """DVC makes linked files read-only, and Windows will not delete those."""
    if os.name == "nt":
        file.chmod(stat.S_IWRITE)
    file.unlink()


def remove_folder(folder: Path) -> None:
    """If it is there, and with its read-only files."""
    if folder.is_dir():
        for file in folder.rglob("*") if os.name == "nt" else ():
            file.chmod(stat.S_IWRITE)
        shutil.rmtree(folder)


def write_text(path: Path, text: str) -> None:
    with renamed_when_whole(path) as partial:
        # For a file name that is no UTF-8. JSON reads such an escape back as it was.
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, ensure_ascii=False, indent=1, allow_nan=False) + "\n")


def read_json_if_whole(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None


def carries_a_format(path: Path) -> bool:
    """Whether it begins as the JSON files of `StoredFormat` do."""
    if path.suffix != ".json" or not path.is_file():
        return False
    with path.open("rb") as stream:
        return b'"format": "captionbench.' in stream.read(100)


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest()


def content_digest(content: object) -> str:
    """SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class StoredFormat:
    """The name and newest version of one kind of stored file."""

    name: str
    version: int

    @property
    def header(self) -> dict[str, Any]:
        return {"format": f"captionbench.{self.name}", "version": self.version}

    def check(self, header: object, path: Path) -> None:
        if not isinstance(header, Mapping) or header.get("format") != self.header["format"]:
            raise self.unreadable(path, "it does not carry that format's name")
        if header.get("version") not in range(1, self.version + 1):
            raise UserError(
                f"{path} is in {self.name} format version {header.get('version')}, and this "
                f"captionbench reads up to version {self.version}. Upgrade captionbench."
            )

    def unreadable(self, path: Path, cause: object) -> UserError:
        return UserError(
            f"{path} cannot be read as a captionbench {self.name} file: {cause}. "
            "Check the path. If the file is damaged, `dvc repro` or the same run makes it again."
        )

    def write_json(self, path: Path, content: Mapping[str, Any]) -> None:
        write_json(path, {**self.header, **content})

    def read_json(self, path: Path) -> dict[str, Any]:
        try:
            content = json.loads(path.read_text(encoding="utf-8"))
        except (OSError, ValueError, RecursionError) as error:
            raise self.unreadable(path, error) from error
        self.check(content, path)
        return {key: value for key, value in content.items() if key not in self.header}


def as_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text
