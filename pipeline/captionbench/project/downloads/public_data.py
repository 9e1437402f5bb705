"""Fetch and unpack a whole data set, in steps that a later run does not repeat."""

from pathlib import Path

from filelock import FileLock, Timeout

from captionbench.core.disk import bytes_under, check_room
from captionbench.core.errors import UserError
from captionbench.core.storage import write_text
from captionbench.core.transfer import digest_of, fetch
from captionbench.project.downloads.catalogue import Archive, PublicData
from captionbench.project.downloads.unpacking import unpack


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
                names = unpack(path, folder, archive.members)
                write_text(_list_of(archive, work), "\n".join(names))
                path.unlink()
    except Timeout:
        raise UserError(f"Another download into {folder} is running. Wait for it.") from None


def _obtain(archive: Archive, path: Path, mirror: str | None, md5: str | None) -> None:
    if not path.is_file():
        address = f"{mirror.rstrip('/')}/{archive.name}" if mirror else archive.address
        fetch(address, path, "md5", md5, most_bytes=2 * archive.size)
    elif md5 and digest_of(path, "md5") != md5:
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
