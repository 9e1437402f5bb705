"""Unpack a zip file so that nothing lands outside its folder, and no file is half there."""

import os
import shutil
import stat
import zipfile
import zlib
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath

from captionbench.core.disk import check_room
from captionbench.core.errors import UserError
from captionbench.core.progress import progress_bar


def unpack(archive: Path, folder: Path, pattern: str = "*") -> list[str]:
    """Returns the files' names. One that is there already, with other content, stops it first."""
    scratch = archive.with_suffix(".unpacking")
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [
                member for member in opened.infolist() if _is_wanted(archive, member, pattern)
            ]
            new = [member for member in members if not _is_there(folder, member)]
            size = sum(member.file_size for member in new)
            check_room(f"Unpacking {archive.name}", size, folder, "Free some and run this again.")
            with progress_bar(f"unpack {archive.name}", size, "B") as bar:
                for member in new:
                    with opened.open(member) as source, scratch.open("wb") as target:
                        shutil.copyfileobj(source, target)
                    (folder / member.filename).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(scratch, folder / member.filename)
                    bar.update(member.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(
            f"{archive} cannot be unpacked ({error}). Delete it and run this again."
        ) from error
    finally:
        scratch.unlink(missing_ok=True)
    return [member.filename for member in members]


def _is_wanted(archive: Path, member: zipfile.ZipInfo, pattern: str) -> bool:
    path = PureWindowsPath(member.filename)  # which knows both slashes, and drives
    if path.anchor or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16):
        raise UserError(
            f"{archive} holds {member.filename!r}, which is a link or leads out of the folder. "
            "Nothing of it was unpacked. Delete it, and fetch it from a source that you trust."
        )
    clutter = any(part == "__MACOSX" or part.startswith(".") for part in path.parts)
    return not member.is_dir() and not clutter and fnmatchcase(member.filename, pattern)


def _is_there(folder: Path, member: zipfile.ZipInfo) -> bool:
    path = folder / member.filename
    if not os.path.lexists(path):
        return False
    if not path.is_file() or zlib.crc32(path.read_bytes()) != member.CRC:
        raise UserError(f"{path} exists, and differs from the download's. Move it away first.")
    return True
