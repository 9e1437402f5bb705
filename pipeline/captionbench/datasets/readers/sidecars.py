"""A file beside each image, with the same name: text with a caption on each line, or JSON."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

from captionbench.core.errors import some_of
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.json_files import parse_json
from captionbench.datasets.names import comparable, stem
from captionbench.datasets.problems import DataError, Place, Problem, refusal
from captionbench.datasets.readers.entries import CaptionFile, Entry, Reading
from captionbench.datasets.readers.nested import looks_structured
from captionbench.datasets.readers.tabular import read_records
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.text_files import filled_lines, read_text

NAME = "sidecars"
WHOLE = "sidecars_whole"  # each file is one caption, whatever its lines
SUFFIXES, JSON = (".caption", ".txt"), ".json"
# What `data.annotations` may say of them, in place of a file's name.
CHOICES = (NAME, WHOLE, *SUFFIXES, JSON)
CHOICE = f"Set data.annotations to {WHOLE} for one caption a file, or to {NAME} for one a line."
_HEADING = re.compile(r"[\w ]{3,30}:$|[A-Z ]{4,30}:")


def asked_in(settings: DataSettings) -> str:
    return next((way for way in (WHOLE, NAME) if way in settings.annotation_files), "")


def pairs_in(folder: DataFolder, suffixes: tuple[str, ...] = SUFFIXES) -> dict[str, list[str]]:
    """Each such file's images: `dog.txt` and `dog.jpg.txt` both belong to `dog.jpg`."""
    texts = [name for name in folder.texts if name.lower().endswith(suffixes)]
    images: dict[str, list[str]] = {}
    for path in folder.images if texts else ():
        for key in (comparable(path), comparable(path).rpartition(".")[0]):
            images.setdefault(key, []).append(path)
    pairs = {name: images.get(comparable(name).rpartition(".")[0], []) for name in texts}
    if not any(pairs.values()):  # They may be in a folder of their own.
        pairs = {name: folder.images_called(stem(name)) for name in texts}
        pairs = pairs if 2 * sum(map(bool, pairs.values())) >= len(folder.images) else {}
    return {name: paths for name, paths in pairs.items() if paths}


def read(folder: DataFolder, pairs: dict[str, list[str]], asked: str = "") -> list[CaptionFile]:
    """None at all if they hold only numbers, as a detector's labels do. `asked` is the setting."""
    files = [_read_one(folder, name, images, asked) for name, images in pairs.items()]
    has_words = any(re.search(r"[^\W\d_e]", text) for text in _captions(files))
    return files if has_words or any(file.problems for file in files) else []


def of_one_kind(files: list[CaptionFile], warnings: list[Problem]) -> list[CaptionFile]:
    """Where images have both a .caption and a .txt, the sentences, and not the lists of tags."""
    kinds = {end: [f for f in files if f.name.lower().endswith(end)] for end in SUFFIXES}
    said = [{e.image: e.captions for file in own for e in file.entries} for own in kinds.values()]
    if not (both := sorted(said[0].keys() & said[1].keys())):
        return files
    if all(said[0][image] == said[1][image] for image in both):
        rest = (f for f in kinds[".txt"] if not any(e.image in said[0] for e in f.entries))
        return [*kinds[".caption"], *rest]
    doubt = f"{len(both):,} images, such as {both[0]}, have both a .caption and a .txt"
    sentences = [suffix for suffix, own in kinds.items() if not _are_tags(_captions(own))]
    if len(sentences) != 1:
        remedy = "Set data.annotations to .caption or to .txt, or list both to read both."
        raise refusal("", None, f"{doubt}. {remedy}")
    (tags,) = kinds.keys() - {*sentences}
    message = (
        f"{doubt}. The {tags} files look like lists of tags, so only the {sentences[0]} files are "
        f"read. To read the others, set data.annotations to {tags}."
    )
    warnings.append(Problem("", None, message, fatal=False))
    return kinds[sentences[0]]


def read_json(folder: DataFolder, reading: Reading) -> CaptionFile | None:
    """All the JSON files beside images, as the rows of one table."""
    records: list[tuple[Place, Any]] = []
    problems: list[Problem] = []
    for name, images in pairs_in(folder, (JSON,)).items():
        try:
            if len(images) > 1:
                raise refusal(name, None, _beside_several(images, JSON))
            content = parse_json(read_text(folder.root / name, name, problems), name)
            records.append((name, {**as_record(content), "image": images[0]}))
        except DataError as error:
            problems += error.problems
    reading = replace(reading, settings=replace(reading.settings, image_column="image"))
    if file := read_records(f"*{JSON}", "json-sidecars", records, reading):
        file.problems[:0] = problems
    return file


def as_record(content: Any) -> dict[str, Any]:
    return content if isinstance(content, dict) else {"caption": content}


def _captions(files: Iterable[CaptionFile]) -> list[str]:
    return [text for file in files for entry in file.entries for text in entry.captions]


def _are_tags(captions: list[str]) -> bool:
    """As in `1girl, long hair, smile`; or a detector's numbers."""

    def is_list(text: str) -> bool:
        commas = text.count(",")
        is_short = len(text.split()) <= 3 * (commas + 1) and not text.endswith(".")
        return (commas > 1 and is_short) or not re.search(r"[^\W\d_e]", text)

    return 2 * sum(map(is_list, captions)) > len(captions)


def _beside_several(images: list[str], suffix: str) -> str:
    return f"It lies beside {some_of(images)}. Keep one, or name it {images[0]}{suffix}."


def _read_one(folder: DataFolder, name: str, images: list[str], asked: str) -> CaptionFile:
    file = CaptionFile(name, NAME)
    if len(images) > 1:
        file.error(None, _beside_several(images, ".txt"))
        return file
    try:
        lines = filled_lines(text := read_text(folder.root / name, name, file.problems))
    except DataError as error:
        file.problems += error.problems
        return file
    if lines and (asked == WHOLE or looks_structured(text)):
        lines = [(lines[0][0], " ".join(line for _, line in lines))]
    captions = [text for number, line in lines for text in file.captions_in(line, number)]
    file.entries.append(Entry(images[0], tuple(captions), None))
    for (_, before), (number, line) in pairwise(() if asked else lines):
        if _HEADING.match(before):
            file.error(number, f"This may go on a report, or be a further caption. {CHOICE}")
            break
        if before[0].isupper() and before[-1] not in ".!?" and line[0].islower():
            file.warning(number, f"This is read as a further caption. {CHOICE}")
    return file
