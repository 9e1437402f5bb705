"""The files of a data folder that can matter: images, and text that may describe them."""

import os
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from captionbench.errors import UserError, some_of

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
TEXT_SUFFIXES = {".txt", ".token"}


@dataclass(frozen=True)
class DataFolder:
    """Paths are relative to `root`, with forward slashes, and sorted."""

    root: Path
    images: tuple[str, ...]
    texts: tuple[str, ...]

    def find_image(self, name: str) -> str | None:
        """The image that an annotation means by `name`, which may leave out leading folders."""
        wanted = _comparable(name)
        same_file_name = self._images_by_file_name.get(PurePosixPath(wanted).name, [])
        matches = [
            path for path in same_file_name if f"/{_comparable(path)}".endswith(f"/{wanted}")
        ]
        if len(matches) > 1:
            matches = (
                [path for path in matches if path == name]
                or [path for path in matches if path.endswith(f"/{name}")]
                or matches
            )
        if len(matches) > 1:
            raise UserError(
                f"The captions name '{name}', which fits several images in {self.root}: "
                f"{some_of(matches)}. Remove the copies, or give the subfolder in the captions."
            )
        return matches[0] if matches else None

    @cached_property
    def _images_by_file_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for path in self.images:
            by_name[PurePosixPath(_comparable(path)).name].append(path)
        return by_name


def scan_folder(root: Path) -> DataFolder:
    if not root.is_dir():
        cause = "is a file" if root.exists() else "does not exist"
        raise UserError(f"{root} {cause}. Set data.dir to a folder with images and captions.")
    images, texts = [], []
    visited = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:  # a link to a folder that is already listed
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(n for n in subfolders if n != "__MACOSX" and not n.startswith("."))
        prefix = PurePosixPath(Path(folder).relative_to(root).as_posix())
        for name in files:
            path = prefix / name
            if name.startswith(".") or not (real / name).is_file():
                continue
            if path.suffix.lower() in IMAGE_SUFFIXES:
                images.append(str(path))
            elif path.suffix.lower() in TEXT_SUFFIXES:
                texts.append(str(path))
    return DataFolder(root, tuple(sorted(images)), tuple(sorted(texts)))


def _comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").casefold()
