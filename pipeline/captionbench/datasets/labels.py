"""The other columns of a user's table, such as category or site, to stratify and slice by."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from captionbench.core.errors import did_you_mean, some_of
from captionbench.datasets.matching import Subject
from captionbench.datasets.names import plain_heading
from captionbench.datasets.problems import Problem, shown
from captionbench.datasets.settings import DataSettings

MOST_VALUES, MOST_COLUMNS = 12, 8
LEAST_SHARE_IN_COMMON_VALUES = 0.8
OTHERS, UNLABELLED = "(all others)", "(empty)"
Labels = dict[str, str]  # by image id


def named_column(
    subjects: Sequence[Subject], name: str, setting: str, problems: list[Problem]
) -> Labels:
    """Empty, with an error in `problems`, if the images have no one value of it."""
    headings = headings_of(subjects)
    own = (heading for heading in headings if plain_heading(heading) == plain_heading(name))
    if (heading := name if name in headings else next(own, None)) is None:
        offer = did_you_mean(name, headings) or "Add it, or change the setting."
        message = f"data.{setting} names {shown(name)}, but the captions have no such column. "
        problems.append(Problem(subjects[0].file, None, message + offer))
    elif mixed := [subject for subject in subjects if subject.labels.get(heading, "") is None]:
        message = (
            f"data.{setting} names {shown(name)}, which differs between the rows of "
            f"{some_of([subject.name for subject in mixed])}. Give each image one value."
        )
        problems.append(mixed[0].problem(message))
    else:
        return _binned(_values(subjects, heading))
    return {}


def slices_of(
    subjects: Sequence[Subject], settings: DataSettings, problems: list[Problem]
) -> dict[str, Labels]:
    """By column. Unless some are named, those that sort the images into a few kinds."""
    if settings.slices != "auto":
        named = {n: named_column(subjects, n, "slices", problems) for n in settings.slice_columns}
        return {name: _with_few_values(labels) for name, labels in named.items()}
    found = {}
    for heading in headings_of(subjects):
        if all(subject.labels.get(heading, "") is not None for subject in subjects):
            labels = _values(subjects, heading)
            common = [n for _, n in Counter(labels.values()).most_common(MOST_VALUES) if n > 2]
            if len(common) > 1 and sum(common) >= LEAST_SHARE_IN_COMMON_VALUES * len(labels):
                found[heading] = _with_few_values(labels)
    return dict(list(found.items())[:MOST_COLUMNS])


def headings_of(subjects: Sequence[Subject]) -> list[str]:
    return list(dict.fromkeys(heading for subject in subjects for heading in subject.labels))


def _values(subjects: Sequence[Subject], heading: str) -> Labels:
    """`Beach` and `beach` are one value, in the spelling that comes first."""
    spellings: dict[str, str] = {}
    texts = {subject.id: subject.labels.get(heading) or UNLABELLED for subject in subjects}
    return {image: spellings.setdefault(text.casefold(), text) for image, text in texts.items()}


def _binned(labels: Labels) -> Labels:
    """A measure, such as age, is cut into quarters."""
    try:
        numbers = {image: float(text) for image, text in labels.items() if text != UNLABELLED}
    except ValueError:
        return labels
    if len(set(numbers.values())) <= MOST_VALUES or not np.isfinite([*numbers.values()]).all():
        return labels
    values = np.array([*numbers.values()])
    quarters = np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values)
    names = {
        n: f"{values[quarters == n].min():g} to {values[quarters == n].max():g}"
        for n in {*quarters}
    }
    return labels | dict(zip(numbers, map(names.__getitem__, quarters), strict=True))


def _with_few_values(labels: Mapping[str, str]) -> Labels:
    kept = dict(Counter(labels.values()).most_common(MOST_VALUES))
    return {image: value if value in kept else OTHERS for image, value in labels.items()}
