"""The public data sets, fetched and unpacked in steps that a later run does not repeat."""

import os
import shutil
import stat
import zipfile
import zlib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath

from filelock import FileLock, Timeout

from captionbench.core.disk import bytes_under, check_room
from captionbench.core.errors import UserError
from captionbench.core.progress import progress_bar
from captionbench.core.storage import file_digest, write_text
from captionbench.core.transfer import fetch


@dataclass(frozen=True)
class Archive:
    """`members` is a pattern for the files in it that are wanted."""

    address: str
    size: int
    md5: str | None
    members: str = "*"

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]


@dataclass(frozen=True)
class PublicData:
    """The captions come last, so that a folder that is half fetched is no data set."""

    archives: tuple[Archive, ...]
    licence: str


_FLICKR8K = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"
# COCO's host has no certificate of its own, so the checksums are what vouches for the files.
_COCO = "http://images.cocodataset.org"
_COCO_TRAIN = Archive(
    f"{_COCO}/zips/train2017.zip", 19_336_861_798, "cced6f7f71b7629ddf16f17bbcfab6b2"
)
_COCO_VAL = Archive(f"{_COCO}/zips/val2017.zip", 815_585_330, "442b8da7639aecaf257c1dceb8ba8c80")
_COCO_CAPTIONS = Archive(
    f"{_COCO}/annotations/annotations_trainval2017.zip",
    252_907_541,
    "f4bbac642086de4f52a3fdda2de5fa2c",
    "annotations/captions_*.json",
)
_COCO_LICENCE = (
    "COCO's captions are the COCO Consortium's, under CC BY 4.0. The photos belong to their "
    "owners, under Flickr's terms of use; see https://cocodataset.org/#termsofuse."
)

PUBLIC_DATA = {
    "flickr8k": PublicData(
        (
            Archive(
                f"{_FLICKR8K}/Flickr8k_Dataset.zip",
                1_115_419_746,
                "f18a1e2920de5bd84dae7cf08ec78978",
            ),
            Archive(
                f"{_FLICKR8K}/Flickr8k_text.zip", 2_340_801, "bf6c1abcb8e4a833b7f922104de18627"
            ),
        ),
        "Flickr8k is for non-commercial research and education only, and the photos belong to "
        "their owners. Cite Hodosh, Young and Hockenmaier, JAIR 47 (2013).",
    ),
    "coco": PublicData((_COCO_TRAIN, _COCO_VAL, _COCO_CAPTIONS), _COCO_LICENCE),
    "coco-val": PublicData((_COCO_VAL, _COCO_CAPTIONS), _COCO_LICENCE),
}


def download_into(
    data: PublicData, folder: Path, mirror: str | None = None, verify: bool = True
) -> None:
    """`mirror` is the address of a folder that has the archives under their usual names."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. Name a folder to download into.")
    work = folder / ".download"
    work.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(work / "lock", timeout=0):
            due = [archive for archive in data.archives if not _is_unpacked(archive, folder, work)]
            if verify:  # Otherwise the sizes are unknown too.
                _check_room(due, work)
            for archive in due:
                path = work / archive.name
                _obtain(archive, path, mirror, archive.md5 if verify else None)
                names = _unpack(path, folder, archive.members)
                write_text(_list_of(archive, work), "\n".join(names))
                path.unlink()
    except Timeout:
        raise UserError(f"Another download into {folder} is running. Wait for it.") from None


def _obtain(archive: Archive, path: Path, mirror: str | None, md5: str | None) -> None:
    if not path.is_file():
        address = f"{mirror.rstrip('/')}/{archive.name}" if mirror else archive.address
        fetch(address, path, "md5", md5, most_bytes=2 * archive.size)
    elif md5 and file_digest(path, "md5") != md5:
        raise UserError(
            f"{path} does not have the MD5 checksum {md5}. Delete it and run this again."
        )


def _list_of(archive: Archive, work: Path) -> Path:
    return work / f"{archive.name}.unpacked"


def _is_unpacked(archive: Archive, folder: Path, work: Path) -> bool:
    listing = _list_of(archive, work)
    return listing.is_file() and all(
        (folder / name).is_file() for name in listing.read_text(encoding="utf-8").splitlines()
    )


def _check_room(archives: list[Archive], work: Path) -> None:
    """For the downloads alone. Unpacking checks again, and loses nothing if it must stop."""
    needed = sum(archive.size for archive in archives) - bytes_under(work)
    remedy = "It needs as much again while it is unpacked. Name another folder."
    check_room("The download", needed, work.parent, remedy)


def _unpack(archive: Path, folder: Path, pattern: str = "*") -> list[str]:
    """Nothing lands outside `folder`, and no file is half there. Returns the files' names.

    One that is there already, with other content, stops it first.
    """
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
