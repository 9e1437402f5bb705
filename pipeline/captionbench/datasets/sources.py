"""Which of a folder's files hold its captions."""

import filecmp
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from captionbench.core.errors import did_you_mean, some_of
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.names import (
    PHOTO_SUFFIXES,
    comparable,
    file_name,
    innermost_split,
    parent,
    split_listed_in,
    stem,
    without_split_words,
)
from captionbench.datasets.problems import DataError, Problem, refusal
from captionbench.datasets.readers import sidecars
from captionbench.datasets.readers.detection import KNOWN_FORMATS, read_file
from captionbench.datasets.readers.entries import CaptionFile, NoCaptions, Reading
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.text_files import peek

_TELLING_NAME = re.compile(r"caption|annotation|metadata|token|train|val|test", re.IGNORECASE)

_ABOUT_THE_DATA = re.compile("readme|licen[cs]e|notes", re.IGNORECASE)


@dataclass
class Sources:
    """`split_tables` give splits and no captions. `others` are the remaining text files."""

    files: list[CaptionFile] = field(default_factory=list)
    split_tables: list[CaptionFile] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def find_sources(folder: DataFolder, settings: DataSettings) -> Sources:
    reading = Reading(
        settings, lambda name: 0 < len(name) < 2000 and bool(folder.images_called(name))
    )
    pairs, named = sidecars.pairs_in(folder), settings.annotation_files
    # A few, such as test.txt beside test.jpg, are chance.
    beside = (
        pairs
        if 2 * len(pairs) >= len(folder.images) or {sidecars.NAME, sidecars.WHOLE} & {*named}
        else {}
    )
    # Files that downloaders write beside each image would take long to read, one by one.
    stems = {path.rpartition(".")[0] for path in folder.images}
    # Flickr8k ships a lemmatised copy too, which is not what its annotators wrote.
    names = [
        name
        for name in folder.texts
        if name not in beside
        and ".lemma." not in name.lower()
        and not (name.endswith(".json") and name[:-5] in stems)
    ]
    if named:
        files = [file for name in named for file in _read_named(folder, name, reading, pairs)]
        read = {file.name for file in files}
        return Sources(files, others=[name for name in names if name not in read])

    sources, tables, near_misses = _read_all(folder, names, reading)
    sets = _sets_of(tables, folder)
    if beside_images := sidecars.read(folder, beside or ({} if sets else pairs)):
        sets.append(beside_images)
    if not sets:
        raise DataError([_no_captions(folder), *near_misses[:10]])
    sources.files = _choose(sets, folder, sources.warnings)
    kin = {without_split_words(file.name) for file in sources.files}
    for miss in near_misses:
        if without_split_words(miss.file) in kin:  # such as a test file whose captions are secret
            trains = innermost_split(miss.file.split("/")) == "train"
            sources.warnings.append(replace(miss, fatal=trains))
    sources.warnings += _passed_over(sources)
    return sources


def _passed_over(sources: Sources) -> list[Problem]:
    """Files that look as if they were meant to be read."""
    beside = {parent(file.name) for file in sources.files if file.format == sidecars.NAME}
    found = []
    for name in sources.others:
        if split_listed_in(name):
            continue
        if "split" in file_name(name).lower():
            message = "No splits are read from it. Give it a column of images and one called split."
            found.append(Problem(name, None, message, fatal=False))
        elif parent(name) in beside and name.endswith(".txt") and not _ABOUT_THE_DATA.search(name):
            found.append(Problem(name, None, "No image has its name, so it is not read.", False))
    return found


def _read_named(
    folder: DataFolder, name: str, reading: Reading, pairs: dict[str, list[str]]
) -> list[CaptionFile]:
    if name in (sidecars.NAME, sidecars.WHOLE):
        if files := sidecars.read(folder, pairs, name):
            return files
        raise refusal("", None, f"data.annotations is {name}, but no image has a .txt beside it.")
    path = located(folder, name)
    file = read_file(folder.root / path, path, reading)
    if file is None or not _has_captions(file):
        raise DataError([_without_captions(path, file)])
    return [file]


def located(folder: DataFolder, name: str) -> str:
    """The file that `data.annotations` names. Leading folders may be left out."""
    path = folder.root / name.replace("\\", "/")
    if path.is_file():
        inside = path.is_relative_to(folder.root)
        return (path.relative_to(folder.root) if inside else path).as_posix()
    found = [
        text for text in folder.texts if f"/{comparable(text)}".endswith(f"/{comparable(name)}")
    ]
    if len(found) == 1:
        return found[0]
    raise refusal(
        "",
        None,
        f"data.annotations names '{name}', which is not a file in {folder.root}. "
        + (did_you_mean(name, found or folder.texts[:1000]) or "Give a path from that folder."),
    )


def _read_all(
    folder: DataFolder, names: list[str], reading: Reading
) -> tuple[Sources, list[CaptionFile], list[Problem]]:
    """The files with captions, and why others that could be meant have none."""
    sources, tables, near_misses, broken = Sources(), [], [], []
    for name in names:
        try:
            file = read_file(folder.root / name, name, reading)
        except NoCaptions as error:
            file = None
            near_misses += error.problems
        except DataError as error:
            if _could_be_meant(folder, name):
                broken += error.problems
            continue
        else:
            if file and _has_captions(file):
                tables.append(file)
                continue
            if file or not name.lower().endswith(".txt") or _could_be_meant(folder, name):
                near_misses.append(_without_captions(name, file))
        if file and any(entry.split for entry in file.entries):
            sources.split_tables.append(file)
        else:
            sources.others.append(name)
    if broken:
        raise DataError(broken)
    return sources, tables, near_misses


def _has_captions(file: CaptionFile) -> bool:
    """A file whose every caption is at fault has them too."""
    at_fault = any(problem.fatal for problem in file.problems)
    is_table = file.format in ("csv", "tsv", "xlsx", "json", "json-lines")
    meant_to = bool(file.columns) or not is_table
    return any(entry.captions for entry in file.entries) or (meant_to and at_fault)


def _could_be_meant(folder: DataFolder, name: str) -> bool:
    """A broken file that is passed over could be the training half of the data."""
    head = peek(folder.root / name).lower()
    telling = _TELLING_NAME.search(name) or name.lower().endswith(".xlsx") or "caption" in head
    return bool(telling) or any(suffix in head for suffix in PHOTO_SUFFIXES)


def _sets_of(files: list[CaptionFile], folder: DataFolder) -> list[list[CaptionFile]]:
    """Files belong together if their names differ only by split, or as Hugging Face's do."""
    sets: dict[str, list[CaptionFile]] = defaultdict(list)
    kept: list[str] = []
    for file in sorted(files, key=lambda file: (file.name.count("/"), file.name)):
        # Kaggle's Flickr30k holds a second copy of itself.
        outer = (name for name in kept if file_name(name) == file_name(file.name))
        outer = (name for name in outer if f"/{file.name}".startswith(f"/{parent(name)}"))
        if not any(filecmp.cmp(folder.root / n, folder.root / file.name, False) for n in outer):
            kept.append(file.name)
            per_folder = stem(file.name).lower() == "metadata"
            key = file_name(file.name) if per_folder else without_split_words(file.name)
            sets[key].append(file)
    return list(sets.values())


def _choose(
    sets: list[list[CaptionFile]], folder: DataFolder, warnings: list[Problem]
) -> list[CaptionFile]:
    def has_images(file: CaptionFile) -> bool:
        return any(folder.images_called(entry.image, parent(file.name)) for entry in file.entries)

    plausible = [files for files in sets if any(map(has_images, files))] or sets
    if len(plausible) > 1:
        raise refusal(
            "",
            None,
            f"{folder.root} has several caption files: {'; '.join(map(_label, plausible))}. Name "
            "those to use in data.annotations (for `captionbench check`, --annotations).",
        )
    chosen = plausible[0]
    # COCO's archive has the captions of both halves, whichever photos were downloaded.
    if chosen[0].format == "coco-json":
        chosen = list(filter(has_images, chosen)) or chosen
    names = {file.name for file in chosen}
    for file in (file for files in sets for file in files if file.name not in names):
        message = "None of its images is in the folder, so it is not read."
        warnings.append(Problem(file.name, None, message, fatal=False))
    return chosen


def _label(files: list[CaptionFile]) -> str:
    if files[0].format == sidecars.NAME:
        return f"{sidecars.NAME} (a text file beside each image, such as {files[0].name})"
    return some_of([file.name for file in files])


def _without_captions(name: str, file: CaptionFile | None) -> Problem:
    if file is None:
        return Problem(name, None, "It is empty, or in no format that pairs images with captions.")
    if file.columns or file.format in ("coco-json", "karpathy-json", "flickr-token"):
        return Problem(name, None, "It names images, but holds no caption.")
    return Problem(name, None, "No column holds captions. Name one in data.caption_columns.")


def _no_captions(folder: DataFolder) -> Problem:
    unread = f"Unpack or convert {some_of(folder.unread)}, or add" if folder.unread else "Add"
    return Problem(
        "",
        None,
        f"{folder.root} has no caption file in a known format. {unread} one of these: a .txt "
        f"beside each image, {KNOWN_FORMATS}.",
    )
