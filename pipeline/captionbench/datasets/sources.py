"""Which of a folder's files hold its captions."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from captionbench.core.errors import did_you_mean, some_of
from captionbench.datasets.drafts import HOW_TO_CHECK, SIDECAR_TABLE
from captionbench.datasets.file_sets import choose, has_images, kin_of, sets_of
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.joins import by_ids_looked_up, joined
from captionbench.datasets.names import (
    PHOTO_SUFFIXES,
    SHARD_SUFFIXES,
    comparable,
    file_name,
    innermost_split,
    split_listed_in,
)
from captionbench.datasets.passed_over import IN_NO_FORMAT, passed_over
from captionbench.datasets.problems import DataError, Problem, refusal
from captionbench.datasets.readers import photo_records, sidecars, xml_files
from captionbench.datasets.readers.detection import KNOWN_FORMATS, read_file
from captionbench.datasets.readers.entries import CaptionFile, NoCaptions, Reading
from captionbench.datasets.readers.registry import plugin_suffixes
from captionbench.datasets.readers.text_lines import NAME, WHOLE, asked_in
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.text_files import peek

_TELLING_NAME = re.compile(r"caption|annotation|metadata|token|train|val|test", re.IGNORECASE)
_ONLY_DRAFTS = f"are all a model's, and nobody has checked them. {HOW_TO_CHECK}"
_MOST_XML_TABLES = 20  # More are a file for each photo.


@dataclass
class Sources:
    """`split_tables` give splits and no captions. `others` are the remaining text files."""

    files: list[CaptionFile] = field(default_factory=list)
    split_tables: list[CaptionFile] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def find_sources(folder: DataFolder, settings: DataSettings) -> Sources:
    reading = Reading(settings, folder.has_image)
    pairs, named = sidecars.pairs_in(folder), settings.annotation_files
    if folder.shards and not pairs:  # Then these two only say how to read a tar's text files.
        named = [name for name in named if name not in (NAME, WHOLE)]
    # A few, such as test.txt beside test.jpg, are chance.
    is_meant = 2 * len(pairs) >= len(folder.images) or {*sidecars.CHOICES} & {*named}
    beside = pairs if is_meant else {}
    # Files that downloaders write beside each image would take long to read, one by one.
    stems = {name for path in folder.images for name in (path, path.rpartition(".")[0])}
    # Flickr8k ships a lemmatised copy too, which is not what its annotators wrote.
    names = [
        name
        for name in folder.texts
        if name not in beside
        and file_name(name) != SIDECAR_TABLE
        and ".lemma." not in name.lower()
        and not (name.endswith(".json") and name[:-5] in stems)
        and not _is_plain_xml(name)
    ]
    sources = Sources()
    if named:
        sources.files = _beside_images(folder, named, reading, sources.warnings)
        paths = (path for n in named if n not in sidecars.CHOICES for path in located(folder, n))
        sources.files += _read_named(folder, list(dict.fromkeys(paths)), names, reading)
        sources.others = names
        of_splits = (name for name in names if "split" in file_name(name).lower())
        sources.split_tables = [t for n in of_splits if (t := _split_table(folder, n, reading))]
        return _without_repeats(sources)

    tables, near_misses = _read_all(folder, names, reading, sources)
    sets = sets_of(tables, folder)
    if beside_images := sidecars.read(folder, beside or ({} if sets else pairs)):
        sets.append(sidecars.of_one_kind(beside_images, sources.warnings))
    # These often lie beside what was unpacked or converted from them, and so come second.
    if not any(has_images(file, folder) for files in sets for file in files):
        sets += _second_choice(folder, names, reading, sources, near_misses)
    if not sets:
        for name in sidecars.draft_tables(folder):
            raise refusal(name, None, f"The captions beside the photos {_ONLY_DRAFTS}")
        unread = passed_over(folder, (), near_misses, ())
        if unread or not (within := photo_records.read_photos(folder, reading)):
            patterns = [miss for miss in near_misses if miss.file.startswith("*")]
            told = [replace(problem, fatal=True) for problem in [*patterns, *unread]]
            raise DataError([_no_captions(folder), *told])
        sets = [[within]]
    chosen = choose(sets, folder, sources.warnings)
    sources.files = [by_ids_looked_up(folder, file, names, reading) for file in chosen]
    kin = {kin_of(file.name) for file in sources.files}
    for miss in near_misses:
        if kin_of(miss.file) in kin and miss.file not in _names_read(sources):
            # Such as a test file whose captions are secret.
            trains = innermost_split(miss.file.split("/")) == "train"
            sources.warnings.append(replace(miss, fatal=trains))
    _without_repeats(sources)
    used = {
        *_names_read(sources),
        *(file.name for file in [*sources.split_tables, *tables, *beside_images]),
        *(name for name in sources.others if is_split_list(folder, name)),
        *(problem.file for problem in sources.warnings),
        *sidecars.draft_tables(folder),
    }
    sources.warnings += passed_over(folder, used, near_misses, sources.files)
    return sources


def _second_choice(
    folder: DataFolder,
    names: list[str],
    reading: Reading,
    sources: Sources,
    near_misses: list[Problem],
) -> list[list[CaptionFile]]:
    """Shards or XML; or else a file of records for each image; or else two tables to join."""
    xml = [name for name in folder.texts if _is_plain_xml(name)]
    whole = [*folder.shards, *(xml if len(xml) < min(_MOST_XML_TABLES, len(folder.images)) else ())]
    packed, misses = _read_all(folder, whole, reading, sources)
    near_misses += misses
    if any(has_images(file, folder) for file in packed):
        return sets_of(packed, folder)
    for suffix in photo_records.SUFFIXES:
        try:
            file = photo_records.read_files(folder, folder.texts, suffix, reading)
            if file and _has_captions(file) and has_images(file, folder):
                return [[file]]
            near_misses += [_without_captions(file.name, file)] if file else []
        except NoCaptions as error:
            near_misses += error.problems
    return sets_of(joined(folder, [*names, *folder.shards], reading) or packed, folder)


def _is_plain_xml(name: str) -> bool:
    """A file that a plug-in asks for is a first choice."""
    return name.lower().endswith(xml_files.SUFFIX) and not name.lower().endswith(plugin_suffixes())


def is_split_list(folder: DataFolder, name: str) -> bool:
    """JSON that is more than a list of names is none."""
    if not split_listed_in(name):
        return False
    return not name.lower().endswith(".json") or bool(
        re.match(r'\s*\[\s*["\d]', peek(folder.root / name))
    )


def _names_read(sources: Sources) -> set[str]:
    return {name for file in sources.files for name in (file.name, file.joined_with, *file.parts)}


def _without_repeats(sources: Sources) -> Sources:
    read = _names_read(sources)
    sources.others = [name for name in sources.others if name not in read]
    sources.split_tables = [file for file in sources.split_tables if file.name not in read]
    return sources


def _beside_images(
    folder: DataFolder, named: list[str], reading: Reading, warnings: list[Problem]
) -> list[CaptionFile]:
    """The files beside the images, of the kinds that `data.annotations` asks for."""
    asked, suffixes = asked_in(reading.settings), tuple({*sidecars.SUFFIXES} & {*named})
    files = []
    if asked or suffixes:
        pairs = sidecars.pairs_in(folder, suffixes or sidecars.SUFFIXES)
        if not (files := sidecars.read(folder, pairs, asked)):
            setting, suffix = asked or suffixes[0], min(suffixes, default=".txt")
            message = f"data.annotations is {setting}, but no image has a {suffix} beside it."
            raise refusal("", None, message)
        files = files if suffixes else sidecars.of_one_kind(files, warnings)
    for suffix in (suffix for suffix in photo_records.SUFFIXES if suffix in named):
        file = photo_records.read_files(folder, folder.texts, suffix, reading)
        if not file or not _has_captions(file):
            raise DataError([_without_captions(f"*{suffix}", file)])
        files.append(file)
    return files


def _read_named(
    folder: DataFolder, paths: list[str], others: list[str], reading: Reading
) -> list[CaptionFile]:
    files, faults = {}, {}
    for path in paths:
        try:
            file = read_file(folder.root / path, path, reading)
            if file is None or not _has_captions(file):
                raise NoCaptions([_without_captions(path, file)])
            files[path] = file
        except NoCaptions as error:
            faults[path] = error.problems
    for path in files:
        files[path] = by_ids_looked_up(folder, files[path], [*paths, *others], reading)
        faults.pop(files[path].joined_with, None)
    if alone := [*faults, *(path for path in files if not has_images(files[path], folder))]:
        for file in joined(folder, list(dict.fromkeys([*alone, *others])), reading, only=alone):
            files[file.name] = file
            for name in (file.name, file.joined_with):
                faults.pop(name, None)
    if len(faults) > 1:  # Each may be the record of one photo.
        for suffix in photo_records.SUFFIXES:
            file = photo_records.read_files(folder, paths, suffix, reading)
            if file and _has_captions(file) and {*file.parts} >= {*paths}:
                return [file]
    if faults:
        raise DataError(problem for problems in faults.values() for problem in problems)
    return list(files.values())


def located(folder: DataFolder, name: str) -> list[str]:
    """The files that `data.annotations` names. Leading folders may be left out; * is any text."""
    path = folder.root / name.replace("\\", "/")
    if path.is_file():
        inside = path.is_relative_to(folder.root)
        return [(path.relative_to(folder.root) if inside else path).as_posix()]
    known = [*folder.texts, *folder.shards]
    ending = re.compile("(.*/)?" + "[^/]*".join(map(re.escape, comparable(name).split("*"))))
    found = [text for text in known if ending.fullmatch(comparable(text))]
    if len(found) == 1 or (found and "*" in name):
        return found
    raise refusal(
        "",
        None,
        f"data.annotations names '{name}', which is not a file in {folder.root}. "
        + (did_you_mean(name, found or known[:1000]) or "Give a path from that folder."),
    )


def _read_all(
    folder: DataFolder, names: Sequence[str], reading: Reading, sources: Sources
) -> tuple[list[CaptionFile], list[Problem]]:
    """The files with captions, and why others that could be meant have none."""
    tables, near_misses, broken = [], [], []
    for name in names:
        try:
            file = read_file(folder.root / name, name, reading)
        except NoCaptions as error:
            file = _split_table(folder, name, reading)
            near_misses += error.problems
        except DataError as error:
            if _could_be_meant(folder, name):
                broken += error.problems
            near_misses += error.problems[:1]
            continue
        else:
            if file and _has_captions(file):
                tables.append(file)
                continue
            near_misses.append(_without_captions(name, file))
        if file and any(entry.split for entry in file.entries):
            sources.split_tables.append(file)
        else:
            sources.others.append(name)
    if broken:
        raise DataError(broken)
    return tables, near_misses


def _split_table(folder: DataFolder, name: str, reading: Reading) -> CaptionFile | None:
    """The settings name the columns of the captions' table, which a table of splits lacks."""
    plain = replace(reading, settings=DataSettings(splits=reading.settings.splits))
    with suppress(DataError):
        file = read_file(folder.root / name, name, plain)
        if file and not _has_captions(file) and any(entry.split for entry in file.entries):
            return file
    return None


def _has_captions(file: CaptionFile) -> bool:
    """A file whose every caption is at fault has them too."""
    at_fault = any(problem.fatal for problem in file.problems)
    meant_to = bool(file.columns) or not file.headings
    return any(entry.captions for entry in file.entries) or (meant_to and at_fault)


def _could_be_meant(folder: DataFolder, name: str) -> bool:
    """A broken file that is passed over could be the training half of the data."""
    head = peek(folder.root / name).lower()
    telling = _TELLING_NAME.search(name) or name.lower().endswith((".xlsx", *SHARD_SUFFIXES))
    return bool(telling) or any(suffix in head for suffix in ("caption", *PHOTO_SUFFIXES))


def _without_captions(name: str, file: CaptionFile | None) -> Problem:
    if file is None:
        return Problem(name, None, IN_NO_FORMAT)
    if file.drafts:
        return Problem(name, None, f"Its captions {_ONLY_DRAFTS}")
    if file.columns or file.format in ("coco-json", "karpathy-json", "flickr-token"):
        return Problem(name, None, "It names images, but holds no caption. Add them, if it should.")
    such = f", such as {file.unread_columns}" if file.unread_columns else ""
    return Problem(name, None, f"No column holds captions. Name one in data.caption_columns{such}.")


def _no_captions(folder: DataFolder) -> Problem:
    unread = f"Unpack or convert {some_of(folder.unread)}, or add" if folder.unread else "Add"
    return Problem(
        "",
        None,
        f"{folder.root} has no caption file in a known format. {unread} one of these: a .txt "
        f"beside each image, {KNOWN_FORMATS}. Captions that the photos hold themselves can be "
        "exported with `exiftool -csv -Description`.",
    )
