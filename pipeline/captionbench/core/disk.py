"""How much files take, how much is free, and how a size is shown."""

import shutil
from pathlib import Path

from captionbench.core.errors import UserError


def size_text(size: float) -> str:
    """Bytes as `385.2 MB` or `1.5 GB`."""
    return f"{size / 1e6:,.1f} MB" if size < 1e9 else f"{size / 1e9:,.1f} GB"


def bytes_under(*folders: Path) -> int:
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return sum(file.stat().st_size for file in files)


def free_bytes(folder: Path) -> int:
    """On the disk of a folder, which need not exist yet."""
    folder = folder.absolute()
    return shutil.disk_usage(next(one for one in (folder, *folder.parents) if one.exists())).free


def lack_of_room(work: str, needed: float, folder: Path, remedy: str) -> str | None:
    """What to tell the user if `needed` more bytes do not fit into `folder`."""
    if needed <= (free := free_bytes(folder)):
        return None
    return (
        f"{work} needs about {size_text(needed)} in {folder}, and {size_text(free)} is free. "
        f"{remedy}"
    )


def check_room(work: str, needed: float, folder: Path, remedy: str) -> None:
    if problem := lack_of_room(work, needed, folder, remedy):
        raise UserError(problem)
