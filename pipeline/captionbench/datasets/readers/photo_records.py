"""A record for each photo, as the rows of one table: from a file of its own, or from within it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PIL import ExifTags, Image, IptcImagePlugin

from captionbench.datasets.folder import DataFolder
from captionbench.datasets.json_files import parse_json
from captionbench.datasets.names import has_photo_suffix, parent, words_in
from captionbench.datasets.problems import DataError, Place, Problem, refusal
from captionbench.datasets.readers import sidecars, xml_files
from captionbench.datasets.readers.entries import CaptionFile, Reading
from captionbench.datasets.readers.image_column import IMAGE_WORDS
from captionbench.datasets.readers.tabular import read_records
from captionbench.datasets.text_files import decoded, read_text

SUFFIXES = (sidecars.JSON, xml_files.SUFFIX)
_PHOTOS_TO_JUDGE_BY = 40
_IPTC_CAPTION = (2, 120)


def read_files(
    folder: DataFolder, names: Sequence[str], suffix: str, reading: Reading
) -> CaptionFile | None:
    """Files that are named after their photos, or else files of one shape that name them inside."""
    names = [name for name in names if name.lower().endswith(suffix)]
    wanted = set(names)
    pairs = {n: own for n, own in sidecars.pairs_in(folder, (suffix,)).items() if n in wanted}
    by_name = 2 * len(pairs) >= max(1, min(len(names), len(folder.images)))
    records: dict[str, dict[str, Any]] = {}
    problems: list[Problem] = []
    for name in pairs if by_name else names:
        try:
            if by_name and len(pairs[name]) > 1:
                raise refusal(name, None, sidecars.beside_several(pairs[name], suffix))
            path = folder.root / name
            if suffix == xml_files.SUFFIX:
                content = xml_files.parse_xml(path, name)
            else:
                content = parse_json(read_text(path, name, problems), name)
            if by_name:
                record = sidecars.as_record(content)
                (photo,) = pairs[name]
                if parent(photo) != parent(name):
                    photo = _photo_of(record, photo, folder)
                records[name] = {**record, "image": photo}
            elif isinstance(content, dict):
                records[name] = content
        except DataError as error:
            problems += error.problems
    if by_name:
        reading = replace(reading, settings=replace(reading.settings, image_column="image"))
    else:
        keys = Counter(key for record in records.values() for key in record)
        usual = {key for key, count in keys.items() if count > max(1, len(records) / 2)}
        records = {n: own for n, own in records.items() if 2 * len(usual & {*own}) > len(usual)}
    rows: list[tuple[Place, Any]] = [*records.items()]
    if file := read_records(f"*{suffix}", f"{suffix[1:]}-sidecars", rows, reading):
        file.problems[:0], file.parts = problems, [*records]
    return file


def _photo_of(record: dict[str, Any], namesake: str, folder: DataFolder) -> str:
    """Files in a folder of their own may only be numbered, so the photo they name counts more."""
    for key, name in record.items():
        is_about_it = set(words_in(key)) - {"name"} <= IMAGE_WORDS
        if is_about_it and isinstance(name, str) and has_photo_suffix(name):
            named = folder.images_called(name)
            if len(named) == 1:
                return named[0]
    return namesake


def read_photos(folder: DataFolder, reading: Reading) -> CaptionFile | None:
    """The captions that photo managers save in EXIF or IPTC. A camera writes one text in all."""
    some = folder.images[:: max(1, len(folder.images) // _PHOTOS_TO_JUDGE_BY)]
    if len({_caption_within(folder, name) for name in some} - {""}) < 3:
        return None
    rows: list[tuple[Place, Any]] = [
        (name, {"image": name, "caption": caption})
        for name in folder.images
        if (caption := _caption_within(folder, name))
    ]
    return read_records("the photos' own descriptions", "exif", rows, Reading(reading.settings))


def _caption_within(folder: DataFolder, name: str) -> str:
    with suppress(Exception), Image.open(folder.root / name) as photo:  # A broken one has none.
        text = (IptcImagePlugin.getiptcinfo(photo) or {}).get(_IPTC_CAPTION)
        # Pillow takes EXIF's bytes for Latin-1, while programs write UTF-8 there.
        raw = text or photo.getexif().get(ExifTags.Base.ImageDescription, "").encode("latin-1")
        caption = decoded(bytes(raw).strip(b" \0"), name)  # type: ignore[arg-type]
        # Such as OLYMPUS DIGITAL CAMERA, or a scanner's settings
        return (
            "" if caption.isupper() or "=" in caption or caption.startswith(("{", "<")) else caption
        )
    return ""
