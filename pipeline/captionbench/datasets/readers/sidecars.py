"""A file beside each image, with the same name, that holds its captions as text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from captionbench.core.errors import some_of
from captionbench.datasets.draft_table import DraftTable
from captionbench.datasets.drafts import SIDECAR_TABLE, is_unchecked
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.names import comparable, file_name, stem
from captionbench.datasets.problems import DataError, Problem, refusal
from captionbench.datasets.readers.entries import CaptionFile, ImageMention
from captionbench.datasets.readers.text_lines import NAME, WHOLE, CaptionLines
from captionbench.datasets.text_files import read_text

SUFFIXES, JSON = (".caption", ".txt"), ".json"
# What `data.annotations` may say of them, in place of a file's name.
CHOICES = (NAME, WHOLE, *SUFFIXES, JSON, ".xml")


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
    files, texts = [CaptionFile(name, NAME) for name in pairs], {}
    for file in files:
        try:
            if len(pairs[file.name]) > 1:
                raise refusal(file.name, None, beside_several(pairs[file.name], ".txt"))
            texts[file.name] = read_text(folder.root / file.name, file.name, file.problems)
        except DataError as error:
            file.problems += error.problems
    marks = _marks_in(folder) if texts else {}
    for file in (file for file in files if file.name in texts):
        rows = marks.get(file_name(comparable(pairs[file.name][0])), ())
        if any(is_unchecked(texts[file.name], row) for row in rows):
            file.drafts = 1
            del texts[file.name]
    lines = CaptionLines(texts.values(), asked)
    for file in (file for file in files if file.name in texts):
        own = lines.of(texts[file.name])
        captions = [text for number, line in own for text in file.captions_in(line, number)]
        file.entries.append(ImageMention(pairs[file.name][0], tuple(captions), None))
        if doubt := lines.doubt(texts[file.name]):
            file.error(*doubt)
    has_words = any(re.search(r"[^\W\d_e]", text) for text in _captions(files))
    return files if has_words or any(file.problems for file in files) else []


def draft_tables(folder: DataFolder) -> list[str]:
    return [name for name in folder.texts if file_name(name) == SIDECAR_TABLE]


def _marks_in(folder: DataFolder) -> dict[str, list[dict[Any, Any]]]:
    """By the photo's file name alone, so that a draft stays one when it is moved."""
    marks = defaultdict(list)
    for name in draft_tables(folder):
        for row in DraftTable(folder.root / name).rows:
            marks[file_name(comparable(row.get("image", "")))].append(row)
    return marks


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


def beside_several(images: list[str], suffix: str) -> str:
    return f"It lies beside {some_of(images)}. Keep one, or name it {images[0]}{suffix}."
