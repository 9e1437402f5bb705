"""What the test split shares with training, and whether the splits are large enough to judge by."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from captionbench.core.errors import some_of
from captionbench.datasets.drawing import Placing
from captionbench.datasets.matching import Subject
from captionbench.datasets.problems import Problem
from captionbench.datasets.records import SPLITS, Dataset
from captionbench.datasets.vocabulary import Vocabulary

REPEATED_CAPTIONS_TO_TELL = 0.1
FEW_UNITS = 30


def leaks_of(dataset: Dataset, vocabulary: Vocabulary) -> dict[str, Any]:
    """For the summary. With folds, the share is over the test captions of all of them."""
    repeated = []
    for fold in dataset.folds or [dataset.captions]:
        train = {" ".join(vocabulary.split(t)) for texts in fold["train"].values() for t in texts}
        tested = (text for texts in fold["test"].values() for text in texts)
        repeated += [" ".join(vocabulary.split(text)) in train for text in tested]
    split_of = {name: split for split, images in dataset.captions.items() for name in images}
    return {
        "near_duplicates": dataset.near_duplicates,
        "photos_in_two_splits": [
            names for names in dataset.near_duplicates if len({split_of[n] for n in names}) > 1
        ],
        "leaked": _leaked(dataset),
        "test_captions_in_training": fmean(repeated or [0]),
    }


def _leaked(dataset: Dataset) -> dict[str, list[str]]:
    """By held-out split, its photos that have a copy, or one of their group, in an earlier one."""
    by_group = defaultdict(list)
    for image, group in dataset.groups.items():
        by_group[group].append(image)
    leaked: dict[str, set[str]] = {split: set() for split in SPLITS[1:]}
    for fold in dataset.folds or [dataset.captions]:
        for alike in (*dataset.near_duplicates, *by_group.values()):
            present = [split for split in SPLITS if any(image in fold[split] for image in alike)]
            for split in present[1:]:
                leaked[split].update(image for image in alike if image in fold[split])
    return {split: sorted(images) for split, images in leaked.items()}


def leaked_in(summary: Mapping[str, Any], split: str) -> list[str]:
    return summary.get("leaked", {}).get(split, [])


def on_leaked_scores(summary: Mapping[str, Any], split: str) -> list[str]:
    """A sentence for every table of that split's scores, if they are too high."""
    if not (leaked := leaked_in(summary, split)):
        return []
    return [
        f"These scores are too high: {len(leaked):,} of the {summary['scored'][split]:,} photos "
        "have leaked, as another split has the same photo or subject."
    ]


def copy_problems(
    copies: Iterable[list[str]], subjects: Mapping[str, Subject], placing: Placing
) -> list[Problem]:
    return [
        subjects[names[-1]].problem(
            f"{' and '.join(f'{name} ({placing[name]})' for name in names[:10])} are the same "
            "photo in different splits, as it is or resized or saved again. Remove all but one, or "
            "set data.splits to hash, which keeps them together.",
            fatal=False,
        )
        for names in copies
        if len({placing[name] for name in names}) > 1
    ]


def leak_concerns(summary: Mapping[str, Any]) -> list[str]:
    """For the top of a report."""
    val, test = leaked_in(summary, "val"), leaked_in(summary, "test")
    if not val and not test:
        return caption_leak(summary)
    same = f"photo or {summary['group']}" if "group" in summary else "photo"
    return [
        f"{len(val):,} validation and {len(test):,} test photo(s), such as "
        f"{some_of(test + val, 2)}, have leaked: another split has the same {same}. A model scores "
        "far too high on them, so they take no part in the choice or the verdict. To use them, "
        "set data.splits to hash.",
        *caption_leak(summary),
    ]


def caption_leak(summary: Mapping[str, Any]) -> list[str]:
    share = summary.get("test_captions_in_training", 0)
    if share < REPEATED_CAPTIONS_TO_TELL:
        return []
    return [
        f"{share:.0%} of the test captions stand word for word in training, so copying scores "
        "well here. Judge the models against the nearest training photo's caption."
    ]


def size_concerns(summary: Mapping[str, Any]) -> list[str]:
    units = summary.get("units", {})
    if min(units.values(), default=FEW_UNITS) >= FEW_UNITS:
        return []
    noun = "photos" if units == summary["scored"] else "groups"
    folds = "" if "folds" in summary else ", or set data.folds to 5 to score every one"
    return [
        f"Models are chosen on {units['val']:,} validation {noun} and judged on {units['test']:,} "
        f"test {noun}. With under {FEW_UNITS}, the choice is mostly luck, and only very large gaps "
        f"can be shown. Add photos{folds}."
    ]
