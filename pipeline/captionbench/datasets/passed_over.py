"""The files of a data folder that are not read, each with the reason and the way on."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from captionbench.datasets.folder import DataFolder
from captionbench.datasets.names import (
    SHARD_SUFFIXES,
    comparable,
    file_name,
    parent,
    shard_pattern,
    split_called,
)
from captionbench.datasets.problems import Problem
from captionbench.datasets.readers import text_lines, xml_files
from captionbench.datasets.readers.entries import CaptionFile

_ABOUT_THE_DATA = re.compile(
    r"(?:readme|licen[cs]e|notes|citation).*|(?:dataset_(?:infos?|dict)|state)\.json|thumbs\.db"
    r"|desktop\.ini|.*\.lemma\..*|.*\.(?:md|py|ipynb|sh|dvc)",
    re.IGNORECASE,
)
IN_NO_FORMAT = (
    "It is empty, or in no format that pairs images with captions. If it holds some, save them as "
    "CSV with the columns image and caption, or write a reader plug-in."
)
_MOST_NAMED = 20  # of one folder, suffix and reason, past which a pattern names them


def passed_over(
    folder: DataFolder,
    used: Collection[str],
    reasons: Iterable[Problem],
    read: Sequence[CaptionFile],
) -> list[Problem]:
    """`reasons` came from trying to read them. `read` are the files that give the captions."""
    beside = {parent(file.name) for file in read if file.format == text_lines.NAME}
    mentions = (entry.image for file in read for entry in file.entries) if folder.others else ()
    photos = {file_name(comparable(image)) for image in mentions}
    known = {problem.file: problem for problem in reversed(list(reasons))}
    alike: dict[tuple[str, str], dict[str, Problem]] = defaultdict(dict)
    for name in (*folder.texts, *folder.shards, *folder.others):
        if name in used or _ABOUT_THE_DATA.fullmatch(file_name(name)):
            continue
        suffix = PurePosixPath(name).suffix
        if used and "split" in file_name(name).lower():
            message = "No splits are read from it. Give it a column of images and one called split."
        elif (
            used
            and suffix == ".txt"
            and parent(name) not in beside
            and split_called(file_name(name))
        ):
            message = "No split is read from it. To have that, call it train, val or test.txt."
        elif parent(name) in beside and suffix == ".txt":
            message = "No image has its name, so it is not read."
        elif file_name(comparable(name)) in photos:
            message = (
                "The captions name it as a photo, but photos of its kind are not read. Convert it "
                "to PNG or TIFF, and name that."
            )
        else:
            message = known[name].message if name in known else _reason(folder, name, bool(used))
        shown = shard_pattern(name) if name in folder.shards and name not in known else name
        problem = replace(known.get(name, Problem(shown, None, "")), message=message, fatal=False)
        alike[str(PurePosixPath(name).with_name(f"*{suffix}")), message][shown] = problem
    found: list[Problem] = []
    for (pattern, message), own in alike.items():
        many = Problem(pattern, f"{len(own):,} files such as {min(own)}", message, fatal=False)
        found += [many] if len(own) > _MOST_NAMED else own.values()
    return found


def _reason(folder: DataFolder, name: str, has_captions: bool) -> str:
    if has_captions and name.lower().endswith((*SHARD_SUFFIXES, ".json", xml_files.SUFFIX)):
        return "It is not read, as other files have captions. To read it, set data.annotations."
    if name in folder.unread:
        return "It is not read. If it holds photos or captions, unpack it, or save it as CSV."
    if name in folder.others:
        return (
            "Files of its kind are not read. If it is a photo, convert it to PNG or TIFF. If it "
            "holds captions as a table or as JSON, name it in data.annotations; or else convert "
            "those to CSV, or write a reader plug-in."
        )
    return IN_NO_FORMAT
