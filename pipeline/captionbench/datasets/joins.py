"""Captions in one table and the photos' names in another, joined by a column that both have."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from captionbench.datasets.file_sets import has_images
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.names import TAR_SUFFIXES, comparable, plain_heading, words_in
from captionbench.datasets.problems import DataError, Problem, shown
from captionbench.datasets.readers.detection import read_file
from captionbench.datasets.readers.entries import CaptionFile, ImageMention, NoCaptions, Reading
from captionbench.datasets.readers.image_column import IMAGE_WORDS, ROW_NUMBERS

_MOST_TABLES = 20
_NO_TABLES = (".caption", *TAR_SUFFIXES)
# The names under which one table may refer to the `id` of a table of photos.
_IDS_OF_PHOTOS = ("image_id", "img_id", "photo_id", "image", "img", "photo", "picture")


def joined(
    folder: DataFolder, names: Sequence[str], reading: Reading, only: Sequence[str] = ()
) -> list[CaptionFile]:
    """Each of these files, or of `only`, whose captions another of them leads to photos."""
    lists = photo_tables(folder, names, reading)
    others = [
        name for name in only or _tables(names) if name not in {photos.name for photos in lists}
    ]
    pairs = (_join(folder, name, photos, reading) for name in others for photos in lists)
    return list(filter(None, pairs))


def photo_tables(folder: DataFolder, names: Sequence[str], reading: Reading) -> list[CaptionFile]:
    """Those whose rows name photos of the folder."""
    found = [table for name in _tables(names) if (table := _photos_in(folder, name, reading))]
    return [table for table in found if not _has_only_numbers(table)] or found


def by_ids_looked_up(
    folder: DataFolder, file: CaptionFile, names: Sequence[str], reading: Reading
) -> CaptionFile:
    """The id 17 finds `0017.jpg`, unless another table says that it is another photo's."""
    if file.joined_with or not _has_only_numbers(file):
        return file
    direct = {entry.place: folder.images_called(entry.image)[:1] for entry in file.entries}
    with suppress(DataError):
        for other in joined(folder, names, reading, only=[file.name]):
            if any(direct.get(e.place) != folder.images_called(e.image)[:1] for e in other.entries):
                return other
    return file


def _has_only_numbers(file: CaptionFile) -> bool:
    return all(not entry.held and _key(entry.image).isdecimal() for entry in file.entries)


def _key(value: str) -> str:
    """pandas writes 12 as 12.0 in a column that has an empty cell."""
    return re.sub(r"^(\d+)\.0$", r"\1", comparable(value))


def _tables(names: Sequence[str]) -> list[str]:
    return [name for name in names if not name.lower().endswith(_NO_TABLES)][:_MOST_TABLES]


def _read(folder: DataFolder, name: str, reading: Reading, **settings: str) -> CaptionFile | None:
    with suppress(NoCaptions):
        own = replace(reading, settings=replace(reading.settings, **settings))  # type: ignore[arg-type]
        return read_file(folder.root / name, name, own)
    return None


def _photos_in(
    folder: DataFolder, name: str, reading: Reading, key: str = "none"
) -> CaptionFile | None:
    """If its rows name photos. Their `group` is their value in the column `key`."""
    with suppress(DataError):
        file = _read(folder, name, replace(reading, role="names"), image_column="auto", group=key)
        if file and has_images(file, folder):
            return file
    return None


def _join(
    folder: DataFolder, name: str, photos: CaptionFile, reading: Reading
) -> CaptionFile | None:
    if not (keys := _shared_key(folder, name, photos, reading)):
        return None
    own_key, key, by_key = keys
    group = reading.settings.group_column
    with_photos = plain_heading(group) in map(plain_heading, filter(None, photos.headings))
    file = _read(
        folder,
        name,
        reading,
        image_column=own_key,
        group="none" if with_photos else group or "none",
    )
    if not file or not file.columns:
        return None
    grouped = _photos_in(folder, photos.name, reading, group) if with_photos else None
    groups = {entry.place: entry.group for entry in grouped.entries} if grouped else {}
    # Views that share a report would carry its words from training into the test.
    share = not group and any(len({e.image for e in own}) > 1 for own in by_key.values())
    entries = []
    for entry in file.entries:
        if not (found := by_key.get(_key(entry.image))):
            file.warning(
                entry.place, f"No row of {photos.name} has the {key} {shown(entry.image)}."
            )
        entries += [
            entry._replace(
                image=photo.image,
                held=photo.held,
                split_name=entry.split_name or photo.split_name,
                group=entry.image if share else entry.group or groups.get(photo.place, ""),
                labels=(*photo.labels, *entry.labels),
            )
            for photo in found or ()
        ]
    file.entries, file.joined_with = entries, photos.name
    file.problems += [problem for problem in photos.problems if problem.fatal]
    captions = file.columns.partition(", captions in ")[2]
    file.columns = f"captions in {captions}, joined on {shown(own_key)} to {photos.name}"
    return file


def _shared_key(
    folder: DataFolder, name: str, photos: CaptionFile, reading: Reading
) -> tuple[str, str, dict[str, list[ImageMention]]] | None:
    """The column of `name`, that of `photos`, and the latter's rows by their value in it."""
    names, found = replace(reading, role="names"), []
    asked = reading.settings.image_column
    referring = _IDS_OF_PHOTOS if asked == "auto" else (asked,)
    for key in photos.headings:
        if set(words_in(key)) <= ROW_NUMBERS and reading.settings.image_column != key:
            continue
        by_key = defaultdict(list)
        for entry in (_photos_in(folder, photos.name, reading, key) or photos).entries:
            by_key[_key(entry.group)].append(entry)
        by_key.pop("", None)
        for own_key in (*referring, key) if plain_heading(key) == "id" else (key,):
            try:
                file = _read(folder, name, names, image_column=own_key, group="none")
            except DataError:
                return None
            values = {_key(entry.image) for entry in file.entries} if file else set()
            shared = len(values & by_key.keys())
            # A label such as `frontal` is in both too, and tells no photo from another.
            if (
                file
                and 2 * shared > min(len(values), len(by_key))
                and 20 * len(by_key) > len(photos.entries)
            ):
                if _is_own_count(own_key, [*file.headings, *photos.headings]):
                    continue
                found.append((own_key, key, dict(by_key)))
                break
    if asked != "auto":
        found = [keys for keys in found if plain_heading(keys[0]) == plain_heading(asked)]
    ids = [keys for keys in found if plain_heading(keys[0]).endswith(("id", "key", "number"))]
    if not ids and found and asked == "auto":
        message = (
            f"It may be meant to join with {photos.name} on {shown(found[0][0])}. If so, set "
            "data.image_column to that column."
        )
        raise DataError([Problem(name, None, message)])
    # Of a patient's id and a study's, the finer.
    return max(ids or found, key=lambda keys: len(keys[2]), default=None)


def _is_own_count(key: str, headings: list[str]) -> bool:
    """Each table may count its rows in `id`, and refer to the other's in `report_id`."""
    others = (words for words in map(words_in, headings) if not set(words) & IMAGE_WORDS)
    return plain_heading(key) == "id" and any(words[1:][-1:] == ["id"] for words in others)
