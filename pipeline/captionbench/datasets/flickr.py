"""Flickr token files: lines of `IMAGE#N<tab>CAPTION`, with a list of image names per split."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from captionbench.datasets.folder import DataFolder
from captionbench.datasets.records import Annotations, Split
from captionbench.datasets.text_files import numbered_lines, peek
from captionbench.errors import UserError, some_of

DESCRIPTION = "a Flickr token file (lines of IMAGE#N, a tab and a caption)"

_CAPTION_LINE = re.compile(r"([^\t]*?\.\w+)#\d+(?:\s+(.*))?", re.DOTALL)
_SPLIT_LIST = re.compile(
    r"(?:.*[._ -])?(train|dev|val|valid|validation|test)[._ -]?(?:images)?\.txt", re.IGNORECASE
)


def read(folder: DataFolder) -> Annotations | None:
    """The folder's annotations, or None where it has no file in this format."""
    candidates = [name for name in folder.texts if _is_token_file(folder.root / name)]
    # Flickr8k ships a lemmatised copy too, which is not what its annotators wrote.
    candidates = [name for name in candidates if ".lemma." not in name.lower()]
    if not candidates:
        return None
    if len(candidates) > 1:
        raise UserError(
            f"{folder.root} has several caption files: {some_of(candidates)}. "
            "Keep one, and move the others out of the folder."
        )
    captions = _read_captions(folder.root / candidates[0])
    return Annotations("flickr-token", candidates[0], captions, _read_splits(folder))


def _is_token_file(path: Path) -> bool:
    lines = [line.strip() for line in re.split(r"[\r\n]+", peek(path)) if line.strip()]
    return 2 * sum(bool(_CAPTION_LINE.fullmatch(line)) for line in lines) >= len(lines) > 0


def _read_captions(path: Path) -> dict[str, list[str]]:
    captions = defaultdict(list)
    malformed, with_more_columns = [], []
    for number, line in numbered_lines(path):
        match = _CAPTION_LINE.fullmatch(line)
        if match and match[2]:
            captions[match[1]].append(" ".join(match[2].split()))
            if "\t" in match[2]:
                with_more_columns.append(number)
        else:
            malformed.append(number)
    if malformed:
        raise UserError(
            f"{path}, line {some_of(malformed)}: expected IMAGE#N, a tab and a caption. "
            "Mend or delete each such line."
        )
    # On a few lines, a tab is only a stray space.
    if 2 * len(with_more_columns) > sum(map(len, captions.values())):
        raise UserError(
            f"{path}, line {some_of(with_more_columns)}: a second tab follows the image's name, so "
            "it is unclear which column is the caption. Keep only IMAGE#N and the caption."
        )
    return dict(captions)


def _read_splits(folder: DataFolder) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    lists: dict[Split, str] = {}
    for file in folder.texts:
        match = _SPLIT_LIST.fullmatch(PurePosixPath(file).name)
        if not match or _is_token_file(folder.root / file):
            continue
        word = match[1].lower()
        split: Split = "train" if word == "train" else "test" if word == "test" else "val"
        if lists.setdefault(split, file) != file:
            raise UserError(
                f"{folder.root} has two lists for the {split} split: {lists[split]} and {file}. "
                "Keep one, and move the other out of the folder."
            )
        lines = numbered_lines(folder.root / file)
        if not lines:
            raise UserError(f"{folder.root / file} is empty. List the {split} images in it.")
        for number, name in lines:
            if splits.setdefault(name, split) != split:
                raise UserError(
                    f"{folder.root / file}, line {number}: {name} is also in "
                    f"{lists[splits[name]]}. List each image in one split only."
                )
    return splits
