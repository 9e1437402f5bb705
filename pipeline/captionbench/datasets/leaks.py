"""What the test split shares with training, and whether the splits are large enough to judge by."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from captionbench.core.errors import some_of
from captionbench.datasets.drawing import Placing
from captionbench.datasets.matching import Subject
from captionbench.datasets.problems import Problem
from captionbench.datasets.records import Dataset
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
        "test_captions_in_training": fmean(repeated or [0]),
    }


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
    """For the top of a report. The summary of an earlier release lacks some of the figures."""
    if not (across := summary.get("photos_in_two_splits")):
        return caption_leak(summary)
    examples = some_of([" and ".join(names[:3]) for names in across], 2)
    return [
        f"{len(across):,} photo(s) are in more than one split, as they are or resized or saved "
        f"again: {examples}. A model scores far too high on a photo that it has seen.",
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
