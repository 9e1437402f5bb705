"""Each image's split, so far as the data has its own: in a column, a list or a name."""

import re
from collections import defaultdict
from collections.abc import Sequence

from captionbench.core.errors import some_of
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.json_files import parse_json
from captionbench.datasets.matching import Matcher, Subject
from captionbench.datasets.names import (
    qualifiers_of,
    split_called,
    split_folder_of,
    split_listed_in,
)
from captionbench.datasets.problems import Place, Problem, shown
from captionbench.datasets.readers.entries import CaptionFile, ImageMention, cell_text
from captionbench.datasets.records import SPLITS, Split
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.sources import Sources, is_split_list
from captionbench.datasets.text_files import filled_lines, read_text


def assign_splits(
    subjects: list[Subject], listed: set[Split], settings: DataSettings, problems: list[Problem]
) -> list[Split]:
    """Set each `split`, and return those that are still to be drawn from the training images.

    An image in no list keeps None.
    """
    is_given = any(subject.split for subject in subjects)
    if settings.split_column and not is_given:
        message = f"data.splits is '{settings.splits}', but no such column of the captions has "
        problems.append(Problem("", None, message + "a split. Name one, or write auto or hash."))
    if is_given:
        _fill_gaps(subjects, listed, problems)
    else:
        _take_from_names(subjects, settings.own_splits, problems)
    if settings.fold_count:  # which deals all of the data's splits anew
        for subject in subjects:
            subject.split = subject.split and "train"
        listed = set()
    _keep_other_splits_apart(subjects, problems)
    present = {subject.split for subject in subjects if subject.split} | listed
    if "train" not in present:
        if len(present) > 1 or not all(subject.split for subject in subjects) or listed:
            message = (
                f"The data has splits ({', '.join(sorted(present))}), but none for training. Add "
                "it, or set data.splits to hash to have all splits made for you."
            )
            problems.append(Problem("", None, message))
            return []
        message = (
            f"All images are of the {present.pop()} split, so they are divided anew into train, "
            "val and test. Scores on them do not compare with published ones."
        )
        problems.append(Problem(subjects[0].file, None, message, fatal=False))
        for subject in subjects:
            subject.split = "train"
    if settings.group_column:
        _check_groups(subjects, settings.group_column, problems)
    return [split for split in SPLITS[1:] if split not in present]


def _fill_gaps(subjects: list[Subject], listed: set[Split], problems: list[Problem]) -> None:
    """train.csv may divide its own rows, or have val.txt beside it, while test.csv does neither."""
    divided = set() if listed else {subject.file for subject in subjects if subject.split}
    gaps = [subject for subject in subjects if not subject.split]
    for subject in gaps:
        if subject.file in divided:
            message = f"{subject.name} has no split, and is left out. Give one in every row."
            problems.append(subject.problem(message, fatal=2 * len(gaps) >= len(subjects)))
        elif subject.split_of_file not in listed:
            subject.split = subject.split_of_file


def _take_from_names(subjects: list[Subject], wanted: bool, problems: list[Problem]) -> None:
    """Those of the caption files, or else of the images' folders. The other images train."""
    by_file = [subject.split_name for subject in subjects]
    by_folder = [split_folder_of(subject.path or subject.name) for subject in subjects]
    found = {split_called(n) for s, n in zip(subjects, by_folder, strict=True) if s.path}
    names = by_folder if len(set(map(split_called, by_file))) == 1 and len(found) > 1 else by_file
    for subject, name in zip(subjects, names, strict=True):
        subject.split_name = name if wanted else ""
        subject.split = split_called(subject.split_name) or "train"
    others = [subject for subject in subjects if subject.path and not subject.split_name]
    if wanted and others and "train" in map(split_called, names):
        message = (
            f"{len(others):,} images, such as {others[0].path}, are in no file or folder of the "
            "train, val or test split, so they train. To hold them out, move them into one."
        )
        problems.append(others[0].problem(message, fatal=False))


def _keep_other_splits_apart(subjects: list[Subject], problems: list[Problem]) -> None:
    """`qual_test` is not `test`. It may serve to validate, in data that has no split for that.

    What a training split is called too, such as `coco_train`, makes no other split.
    """
    kinds: dict[Split | None, dict[frozenset[str], list[Subject]]] = defaultdict(dict)
    qualifiers = {name: qualifiers_of(name) for name in {s.split_name for s in subjects}}
    for subject in subjects:
        kinds[subject.split].setdefault(qualifiers[subject.split_name], []).append(subject)
    usual = {frozenset[str](), *kinds["train"]}
    lacks_val = not usual & kinds["val"].keys()
    for split in SPLITS[1:]:
        has_usual = bool(usual & kinds[split].keys())
        names = some_of([shown(own[0].split_name) for own in kinds[split].values()])
        others = [own for kind, own in kinds[split].items() if kind not in usual]
        for own in others if len(kinds[split]) > 1 else ():
            name = shown(own[0].split_name)
            if validates := lacks_val and (has_usual or split == "val"):
                message = f"{name} is not the test split. With no val split, its images validate."
                for subject in own:
                    subject.split = "val"
            else:
                message = (
                    f"The data has {names}, which are different splits, and only one can be the "
                    f"{split} split. Call {name} train, val or test, or take it out, or set "
                    "data.splits to hash to have the splits made for you."
                )
            problems.append(own[0].problem(message, fatal=not validates))


def _check_groups(subjects: list[Subject], column: str, problems: list[Problem]) -> None:
    if not any(subject.group for subject in subjects):
        message = f"data.group is '{column}', but the captions have no such column or key."
        problems.append(Problem(subjects[0].file, None, f"{message} Name one, or write none."))
        return
    if alone := [subject for subject in subjects if not subject.group]:
        message = f"{alone[0].name} has no {column}, so it is a group of its own."
        problems.append(alone[0].problem(message + _so_too([s.name for s in alone[1:]]), False))
    first: dict[str, Subject] = {}
    divided: dict[str, Subject] = {}
    for subject in (subject for subject in subjects if subject.group and subject.split):
        if first.setdefault(subject.group, subject).split != subject.split:
            divided.setdefault(subject.group, subject)
    if divided:
        (group, subject), *others = divided.items()
        message = (
            f"The {column} {shown(group)} has {subject.name} in {subject.split} and "
            f"{first[group].name} in {first[group].split}.{_so_too([shown(g) for g, _ in others])} "
            f"Move {'them' if others else 'one'}, or set data.splits to hash."
        )
        problems.append(subject.problem(message))


def _so_too(others: list[str]) -> str:
    return f" The like holds for {len(others):,} more: {some_of(others)}." if others else ""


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
                file.entries.append(ImageMention(image, (), number, split))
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
