"""Splits from files beside the captions: a list of names for each, or a table of them."""

import re
from collections.abc import Sequence

from captionbench.datasets.folder import DataFolder
from captionbench.datasets.json_files import parse_json
from captionbench.datasets.matching import Matcher
from captionbench.datasets.names import split_listed_in
from captionbench.datasets.problems import Place, Problem
from captionbench.datasets.readers.entries import CaptionFile, Entry, cell_text
from captionbench.datasets.records import Split
from captionbench.datasets.sources import Sources, is_split_list
from captionbench.datasets.text_files import filled_lines, read_text


def apply_split_lists(
    folder: DataFolder, sources: Sources, matcher: Matcher, problems: list[Problem]
) -> set[Split]:
    """Give the listed images their split. Returns the splits that have a list."""
    listed: set[Split] = set()
    said_by: dict[int, str] = {}
    for file in sources.split_tables + _lists(folder, sources.others, matcher, problems):
        problems += [problem for problem in file.problems if problem.fatal]
        unknown = []
        for entry in file.entries:
            if entry.split is None:
                continue
            listed.add(entry.split)
            subject = matcher.subject_called(entry.image, file.name, entry.split)
            if subject is None:
                unknown.append(entry)
            elif subject.split not in (None, entry.split):
                other = said_by.get(id(subject), subject.file)
                message = f"{entry.image} is also in {other}. List each image in one split only."
                problems.append(Problem(file.name, entry.place, message))
            else:
                subject.split, said_by[id(subject)] = entry.split, file.name
                subject.split_name = entry.split_name
        if unknown:
            message = f"{unknown[0].image} has no caption, like {len(unknown):,} of the names here."
            problems.append(Problem(file.name, unknown[0].place, message, fatal=False))
    return listed


def _lines(folder: DataFolder, name: str) -> Sequence[tuple[Place, str]]:
    text = read_text(folder.root / name, name)
    if not name.lower().endswith(".json"):
        return filled_lines(text)
    items = enumerate(parse_json(text, name), 1)
    return [(f"item {number}", cell_text(item) or "?") for number, item in items]


def _lists(
    folder: DataFolder, names: list[str], matcher: Matcher, problems: list[Problem]
) -> list[CaptionFile]:
    def is_known(image: str) -> bool:
        return bool(folder.images_called(image) or matcher.subject_called(image, "", None))

    lists: dict[Split | None, CaptionFile] = {}
    for name in names:
        if not (split := split_listed_in(name)) or not is_split_list(folder, name):
            continue
        file = CaptionFile(name, "list")
        for number, line in _lines(folder, name):
            # A label or other cells may follow the name.
            cells = [line, *re.split(r"[\t,;|]", line), line.split()[0]]
            found = (cell for cell in (c.strip('" ') for c in cells) if is_known(cell))
            if image := next(found, "" if number == 1 and "." not in line else line):
                file.entries.append(Entry(image, (), number, split))
        if not file.entries:
            problems.append(Problem(name, None, f"It is empty. List the {split} images in it."))
        elif not any(is_known(entry.image) for entry in file.entries):
            message = "It names no image of the folder, so it is not taken for a split's list."
            problems.append(Problem(name, None, message, fatal=name.lower().endswith(".txt")))
        elif lists.setdefault(split, file) is not file:
            message = (
                f"There are two lists for the {split} split: this and {lists[split].name}. "
                "Keep one, and move the other out of the folder."
            )
            problems.append(Problem(name, None, message))
    return list(lists.values())
