"""Which caption files are parts of one data set, and which of several such sets is meant."""

import filecmp
import re
from collections import Counter, defaultdict

from captionbench.core.errors import some_of
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.names import (
    file_name,
    parent,
    shard_pattern,
    split_name_of,
    stem,
    without_split_words,
)
from captionbench.datasets.problems import Problem, refusal
from captionbench.datasets.readers import text_lines
from captionbench.datasets.readers.entries import CaptionFile


def kin_of(name: str) -> str:
    """What files have in common whose names differ only by split and by shard."""
    return re.sub(r"[-_ .]?\*", "", without_split_words(shard_pattern(name)))


def has_images(file: CaptionFile, folder: DataFolder) -> bool:
    near = parent(file.name)
    return any(entry.held or folder.images_called(entry.image, near) for entry in file.entries)


def names_of(files: list[CaptionFile]) -> list[str]:
    """As `data.annotations` takes them, with one pattern for numbered shards."""
    parts = defaultdict(list)
    for file in files:
        parts[shard_pattern(file.name)].append(file.name)
    return [pattern if len(names) > 1 else names[0] for pattern, names in parts.items()]


def sets_of(files: list[CaptionFile], folder: DataFolder) -> list[list[CaptionFile]]:
    """Files belong together if their names differ only by split, or as Hugging Face's do."""
    sets: dict[str, list[CaptionFile]] = defaultdict(list)
    kept: dict[str, list[str]] = defaultdict(list)  # by file name
    for file in sorted(files, key=lambda file: (file.name.count("/"), file.name)):
        # Kaggle's Flickr30k holds a second copy of itself.
        namesakes = kept[file_name(file.name)]
        outer = (name for name in namesakes if f"/{file.name}".startswith(f"/{parent(name)}"))
        if not any(filecmp.cmp(folder.root / n, folder.root / file.name, False) for n in outer):
            namesakes.append(file.name)
            per_folder = stem(file.name).lower() == "metadata"
            key = file_name(file.name) if per_folder else kin_of(file.name)
            if len({entry.image for entry in file.entries}) == 1 and not (
                per_folder or split_name_of(file.name)
            ):
                key = f"{parent(file.name)}/*"  # a file for each photo
            sets[key].append(file)
    return list(sets.values())


def choose(
    sets: list[list[CaptionFile]], folder: DataFolder, warnings: list[Problem]
) -> list[CaptionFile]:
    plausible = [files for files in sets if any(has_images(f, folder) for f in files)] or sets
    if len(plausible) > 1:
        raise refusal(
            "",
            None,
            f"{folder.root} has several caption files: {'; '.join(map(_label, plausible))}. Name "
            "those to use in data.annotations.",
        )
    chosen = plausible[0]
    # COCO's archive has the captions of both halves, whichever photos were downloaded.
    if chosen[0].format == "coco-json":
        chosen = [file for file in chosen if has_images(file, folder)] or chosen
    names = {name for file in chosen for name in (file.name, *file.parts)}
    for file in (file for files in sets for file in files if file.name not in names):
        message = "None of its images is in the folder, so it is not read. Add them to read it."
        warnings.append(Problem(file.name, None, message, fatal=False))
    warnings += _missing_shards(chosen)
    return chosen


def _label(files: list[CaptionFile]) -> str:
    if files[0].format == text_lines.NAME:
        return f"{text_lines.NAME} (a text file beside each image, such as {files[0].name})"
    return some_of(names_of(files))


def _missing_shards(files: list[CaptionFile]) -> list[Problem]:
    counts = Counter(
        (shard_pattern(file.name), int(whole[1]))
        for file in files
        if (whole := re.search(r"\d-of-(\d+)", file_name(file.name)))
    )
    return [
        Problem(pattern, None, f"Only {n} of its {whole} shards are here. Fetch the others.", False)
        for (pattern, whole), n in counts.items()
        if n < whole
    ]
