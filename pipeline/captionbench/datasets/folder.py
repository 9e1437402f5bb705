"""The files of a data folder that can matter: images, and text that may describe them."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from captionbench.core.errors import UserError, some_of
from captionbench.datasets.names import (
    JSON_LINES_SUFFIXES,
    PHOTO_SUFFIXES,
    SHARD_SUFFIXES,
    comparable,
    file_name,
    innermost_split,
    parent,
    stem,
)
from captionbench.datasets.readers.registry import plugin_suffixes
from captionbench.datasets.records import Split

TEXT_SUFFIXES = {
    *(".txt", ".token", ".caption", ".csv", ".tsv", ".tab"),
    *(".json", *JSON_LINES_SUFFIXES, ".xlsx", ".xlsm", ".xml"),
}
OTHER_SUFFIXES = {".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".xls", ".ods"}
_FROM_ELSEWHERE = re.compile(r"[/\\~]|\.\.[/\\]|[A-Za-z]:[/\\]|\w+://")
# Label Studio puts eight digits before the name of an upload, and serves other files by a query.
_LABEL_STUDIO = re.compile(r"(?:(?:^|/)[0-9a-f]{8}-(?=[^/]+\.\w+$)|/local-files/\?d=)(.+)")


@dataclass(frozen=True)
class DataFolder:
    """Paths are relative to `root`, with forward slashes, and sorted.

    `unread` are archives and tables of other kinds, which explain a folder that seems empty.
    `shards` may hold captions, and photos too. `others` are all the remaining files.
    """

    root: Path
    images: tuple[str, ...]
    texts: tuple[str, ...]
    unread: tuple[str, ...] = ()
    shards: tuple[str, ...] = ()
    others: tuple[str, ...] = ()

    @cached_property
    def unknown(self) -> frozenset[str]:
        """The bare names of the `others`."""
        return frozenset(comparable(file_name(path)) for path in self.others)

    def has_image(self, name: str) -> bool:
        return 0 < len(name) < 2000 and bool(self.images_called(name))

    def find_image(self, name: str) -> str | None:
        """The image that an annotation means by `name`, which may leave out leading folders."""
        matches = self.images_called(name)
        if len(matches) > 1:
            raise UserError(f"{self.root}: {several_images(name, matches)}")
        return matches[0] if matches else None

    def images_called(self, name: str, near: str = "", split: Split | None = None) -> list[str]:
        """All that fit best. The folder `near`, and then one named after `split`, break ties."""
        wanted = comparable(name)
        if len(exact := self._by_path.get(comparable(f"{near}/{name}"), [])) == 1:
            return exact
        matches = self._ending_in(wanted) or self._moved(name) or self._behind_link(name, near)
        if not matches and (upload := _LABEL_STUDIO.search(name)):
            return self.images_called(unquote(upload[1]), near, split)
        for fits in (
            lambda path: _bare(self._comparable[path], wanted) == comparable(f"{near}/{name}"),
            lambda path: split and innermost_split(path.split("/")[:-1]) == split,
            lambda path: f"/{path}".endswith("/" + name.replace("\\", "/")),
        ):
            if len(matches) > 1:
                matches = list(filter(fits, matches)) or matches
        return matches

    def namesakes(self, name: str) -> list[str]:
        """Images of this name, in any folder and with any suffix."""
        return self._by_last_part.get(stem(comparable(name)), [])

    def _ending_in(self, wanted: str) -> list[str]:
        same_name = self._by_last_part.get(file_name(wanted), [])
        if wanted.isascii() and wanted.isdigit() and not same_name:  # 139 for 000000000139.jpg
            return self._by_number.get(wanted.lstrip("0"), [])
        if "/" not in wanted:
            return same_name
        alike = self._by_last_part.get("/".join(wanted.split("/")[-2:]), [])
        paths = ((path, _bare(self._comparable[path], wanted)) for path in alike)
        return [path for path, bare in paths if f"/{bare}".endswith(f"/{wanted}")]

    def _moved(self, name: str) -> list[str]:
        """For a name with more leading folders than there are here, as from another machine."""
        name = name.strip()
        parts = comparable(unquote(name.partition("?")[0]) if "://" in name else name).split("/")
        for start in range(max(1, len(parts) - 20), len(parts)):
            tail = "/".join(parts[start:])
            matches = self._ending_in(tail)
            if not _FROM_ELSEWHERE.match(name):  # or else cats/1.jpg would find dogs/1.jpg
                matches = [path for path in matches if self._comparable[path] == tail]
            if matches:
                return matches
        return []

    def _behind_link(self, name: str, near: str) -> list[str]:
        """A folder that two links lead to is listed under only one of them."""
        if "/" not in comparable(name):
            return []
        try:
            given = os.path.realpath(self.root / near / name.replace("\\", "/"))
            same_name = self._by_last_part.get(file_name(comparable(name)), [])
            same_name = same_name if os.path.lexists(given) else []
            return [path for path in same_name if os.path.realpath(self.root / path) == given]
        except ValueError:  # a character that no path can hold
            return []

    @cached_property
    def _comparable(self) -> dict[str, str]:
        return {path: comparable(path) for path in self.images}

    @cached_property
    def _by_last_part(self) -> dict[str, list[str]]:
        """By file name, with and without its suffix and its folder."""
        index = defaultdict(list)
        for path, plain in self._comparable.items():
            for last in (file_name(plain), stem(plain)):
                index[last].append(path)
                index[f"{file_name(parent(plain))}/{last}"].append(path)
        return index

    @cached_property
    def _by_path(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path, plain in self._comparable.items():
            index[plain].append(path)
        return index

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.images:
            index[stem(path).lstrip("0")].append(path)
        return index


def several_images(name: str, matches: list[str]) -> str:
    return (
        f"The captions name '{name}', which fits several images: {some_of(matches)}. "
        "Remove the copies, or give the subfolder in the captions."
    )


def _bare(path: str, wanted: str) -> str:
    """`path` without its suffix, if `wanted` has none."""
    return path if file_name(path) == file_name(wanted) else path.rpartition(".")[0]


def scan_folder(root: Path) -> DataFolder:
    if not root.is_dir():
        cause = "is a file" if root.exists() else "does not exist"
        raise UserError(f"{root} {cause}. Set data.dir to a folder with images and captions.")
    images, texts, unread, shards, others = [], [], [], [], []
    visited, own_suffixes = set(), plugin_suffixes()
    for folder, subfolders, files in os.walk(root, onerror=_refuse_unlisted, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:  # a link to a folder that is already listed
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(n for n in subfolders if not is_clutter(n))
        prefix = PurePosixPath(Path(folder).relative_to(root).as_posix())
        for name in files:
            path = prefix / name
            if is_clutter(name) or not (real / name).is_file():
                continue
            if path.suffix.lower() in PHOTO_SUFFIXES:
                images.append(str(path))
            elif path.suffix.lower() in TEXT_SUFFIXES or name.lower().endswith(own_suffixes):
                texts.append(str(path))
            elif name.lower().endswith(SHARD_SUFFIXES):
                shards.append(str(path))
            else:
                others.append(str(path))
            if path.suffix.lower() in OTHER_SUFFIXES:
                unread.append(str(path))
    return DataFolder(
        root,
        tuple(sorted(images)),
        tuple(sorted(texts)),
        tuple(sorted(unread)),
        tuple(sorted(shards)),
        tuple(sorted(others)),
    )


def is_clutter(name: str) -> bool:
    """`~$` begins the lock file of a workbook that is open in Excel."""
    is_cache = re.match(r"cache-[0-9a-f]{16}.*\.arrow$", name)  # from `Dataset.map`
    return name in ("__MACOSX", "lost+found") or name.startswith((".", "~$")) or bool(is_cache)


def _refuse_unlisted(error: OSError) -> None:
    raise UserError(
        f"{error.filename} cannot be listed ({error.strerror}). Make it readable, or move it out "
        "of the data folder."
    )
