"""Each image's split: the data's own, or else one drawn from a hash of its name or group."""

import hashlib
from collections import Counter, defaultdict

from captionbench.core.errors import some_of
from captionbench.datasets.matching import Subject
from captionbench.datasets.names import split_of_folder
from captionbench.datasets.problems import Problem, shown
from captionbench.datasets.records import LEAST_IMAGES_PER_SPLIT, SPLITS, Split
from captionbench.datasets.settings import DataSettings


def assign_splits(
    subjects: list[Subject], listed: set[Split], settings: DataSettings, problems: list[Problem]
) -> list[Split]:
    """Set each `split`, and return those that are drawn. An image in no list keeps None."""
    is_given = any(subject.split for subject in subjects)
    if settings.split_column and not is_given:
        message = f"data.splits is '{settings.splits}', but no such column of the captions has "
        problems.append(Problem("", None, message + "a split. Name one, or write auto or hash."))
    if is_given:
        _fill_gaps(subjects, listed, problems)
    else:
        _take_from_names(subjects, settings.own_splits)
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
    lacking = [split for split in SPLITS[1:] if split not in present]
    _draw(lacking, subjects, problems)
    return lacking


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


def _take_from_names(subjects: list[Subject], wanted: bool) -> None:
    """Those of the caption files, or else of the images' folders. The other images train."""
    by_file = [subject.split_of_file for subject in subjects]
    by_folder = [split_of_folder(subject.path or subject.name) for subject in subjects]
    found = {split for subject, split in zip(subjects, by_folder, strict=True) if subject.path}
    splits = by_folder if len(set(by_file)) == 1 and len(found) > 1 else by_file
    for subject, split in zip(subjects, splits, strict=True):
        subject.split = split if split and wanted else "train"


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


def _draw(lacking: list[Split], subjects: list[Subject], problems: list[Problem]) -> None:
    """A tenth of training for each, by name or group alone, so new photos move no old one."""
    units: dict[int, list[Subject]] = defaultdict(list)
    for subject in subjects:
        if subject.split == "train":
            key = (subject.group or subject.name).encode(errors="replace")
            units[int.from_bytes(hashlib.sha256(key).digest()[:8])].append(subject)
    tenths: dict[int, Split] = {0: "val", 1: "test"}
    splits: dict[int, Split] = {
        number: tenths[number % 10] if tenths.get(number % 10) in lacking else "train"
        for number in sorted(units)
    }
    if lacking and _top_up(
        splits, {n: sum(bool(s.path) for s in units[n]) for n in units}, lacking
    ):
        message = (
            f"There are so few images or groups that some were moved to give each split "
            f"{LEAST_IMAGES_PER_SPLIT} images. Adding photos may move those again."
        )
        problems.append(Problem("", None, message, fatal=False))
    for number, split in splits.items():
        for subject in units[number]:
            subject.split = split


def _top_up(splits: dict[int, Split], sizes: dict[int, int], lacking: list[Split]) -> bool:
    """Move units to any split that the hash left too small, from those that can spare them."""
    counts: Counter[Split] = Counter()
    for number, split in splits.items():
        counts[split] += sizes[number]
    moved = False
    for short in ("train", *lacking):
        for number, split in splits.items():
            spare = counts[split] - sizes[number] >= LEAST_IMAGES_PER_SPLIT
            if counts[short] < LEAST_IMAGES_PER_SPLIT and spare and sizes[number]:
                splits[number], moved = short, True
                counts.update({split: -sizes[number], short: sizes[number]})
    return moved
