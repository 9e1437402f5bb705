"""`data.group: auto`: the column, if any, that says which photos are of one subject."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice, pairwise

import numpy as np

from captionbench.core.errors import some_of
from captionbench.datasets.labels import MOST_VALUES, headings_of
from captionbench.datasets.matching import Subject
from captionbench.datasets.names import comparable, is_of_ids, is_of_subjects, words_in
from captionbench.datasets.problems import Problem, shown

LEAST_SMALL_GROUPS, MOST_IN_A_SMALL_GROUP = 8, 6
CATEGORY_WORDS = {"category", "class", "label", "type", "kind", "license", "licence"}
PAIRS_TO_COMPARE = 500
# Captions within groups are alike if they share this much more than others do, beyond chance.
LIKENESS_RATIO, STANDARD_ERRORS = 1.2, 4
Groups = dict[str, list[Subject]]  # by the column's value


def group_by_subject(subjects: Sequence[Subject], must_know: bool, problems: list[Problem]) -> str:
    """Set each one's `group`, and return the column's heading, or nothing.

    If splits are to be drawn we `must_know`, and a column that may be one is an error.
    """
    columns = {heading: _groups(subjects, heading) for heading in headings_of(subjects)}
    columns = {heading: groups for heading, groups in columns.items() if _has_repeats(groups)}
    clear = [heading for heading, groups in columns.items() if _is_clear(heading, groups)]
    # A patient's studies are all in the patient's group.
    widest = [one for one in clear if all(_lie_within(columns[other], one) for other in clear)]
    if widest:
        for value, members in columns[widest[0]].items():
            for subject in members:
                subject.group = value
        return widest[0]
    if must_know and not any(subject.group for subject in subjects):  # as a join may have set
        unclear = clear or [name for name, groups in columns.items() if _may_be(name, groups)]
        if unclear:
            problems.append(_question(unclear, columns[unclear[0]]))
    return ""


def _groups(subjects: Iterable[Subject], heading: str) -> Groups:
    groups = defaultdict(list)
    for subject in subjects:
        if value := _value(subject, heading):
            groups[value].append(subject)
    return groups


def _value(subject: Subject, heading: str) -> str:
    return comparable(subject.labels.get(heading) or "")


def _has_repeats(groups: Groups) -> bool:
    return 1 < len(groups) < sum(map(len, groups.values()))


def _are_many(groups: Groups) -> bool:
    """More than a category has values, or with few photos each."""
    are_small = sum(map(len, groups.values())) <= MOST_IN_A_SMALL_GROUP * len(groups)
    return len(groups) > MOST_VALUES or (len(groups) >= LEAST_SMALL_GROUPS and are_small)


def _is_clear(heading: str, groups: Groups) -> bool:
    return is_of_subjects(heading) and (is_of_ids(heading) or _are_many(groups))


def _may_be(heading: str, groups: Groups) -> bool:
    if is_of_subjects(heading):
        return True
    if not _are_many(groups) or CATEGORY_WORDS.intersection(words_in(heading)):
        return False
    has_codes = all(re.fullmatch(r"[^\W\d]+[-_ #]?\d+", value) for value in groups)  # as P017
    return is_of_ids(heading) or has_codes or _have_like_captions(groups)


def _lie_within(groups: Groups, heading: str) -> bool:
    return all(len({_value(one, heading) for one in members}) == 1 for members in groups.values())


def _have_like_captions(groups: Groups) -> bool:
    """That is what a model could learn by heart. An age or a width gives it nothing."""
    pairs = list(islice(chain(*map(pairwise, groups.values())), PAIRS_TO_COMPARE))
    if len(pairs) < LEAST_SMALL_GROUPS:
        return False
    strangers = np.random.default_rng(0).permutation(len(pairs))
    within = np.array([_likeness(*pair) for pair in pairs])
    across = np.array(
        [_likeness(a, pairs[n][1]) for (a, _), n in zip(pairs, strangers, strict=True)]
    )
    error = (within - across).std() / len(pairs) ** 0.5
    return within.mean() > max(
        LIKENESS_RATIO * across.mean(), across.mean() + STANDARD_ERRORS * error
    )


def _likeness(*pair: Subject) -> float:
    """By runs of three letters, which serve a script without spaces too."""
    texts = (subject.captions[0].casefold() for subject in pair)
    first, second = ({text[n : n + 3] for n in range(len(text))} for text in texts)
    return len(first & second) / len(first | second)


def _question(headings: Sequence[str], groups: Groups) -> Problem:
    """`groups` are those of the first heading."""
    members, others = max(groups.values(), key=len), some_of(list(map(shown, headings[1:])))
    return members[0].problem(
        f"It is unclear whether the column {shown(headings[0])} says which photos are of one "
        f"subject: {len(members):,} photos share {shown(members[0].labels[headings[0]])}. "
        + (f"The same goes for {others}. " if others else "")
        + "If it does, a model could win by recognising the subject, so set data.group to that "
        "column, which keeps its photos in one split. If not, set data.group to none."
    )
