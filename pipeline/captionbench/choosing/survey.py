"""A search's first look at the data: at a part of it, if it is large."""

import math
from dataclasses import dataclass
from time import monotonic

from captionbench.choosing.proposals import Photos, Values
from captionbench.core.errors import warn
from captionbench.core.storage import read_json_if_whole
from captionbench.datasets.records import BEYOND_LIMIT, SPLITS
from captionbench.datasets.settings import LEAST_UNITS_TO_FOLD
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import merged
from captionbench.experiment.plan import planned
from captionbench.experiment.preflight import check_before_work
from captionbench.experiment.steps.prepare import MOST_PHOTOS_TO_FOLD, REMARKS_FILE
from captionbench.experiment.store.keeping import Force
from captionbench.experiment.store.restoring import restore

# Of each split: the photos that are looked at first, that judge the trials, and that test.
PHOTOS_A_MINUTE, LEAST_PHOTOS = (50, 5, 15), (150, 100, 100)
NEARLY_ALL = 1.5  # A split of up to so many times that is taken whole.


@dataclass(frozen=True)
class Survey:
    """`values` are the settings of the part that was read, and `files` is the data's digest.

    `can_fold` says that a run with no search would give this data folds.
    """

    photos: Photos
    values: Values
    files: str
    can_fold: bool
    seconds_a_photo: float


def surveyed(asked: Values, layout: Layout, minutes: float, force: Force | None) -> Survey:
    """The data's faults show now, and not after the first trials."""
    limit, pairs = asked["data"]["limit"], zip(PHOTOS_A_MINUTE, LEAST_PHOTOS, strict=True)
    usual = [max(least, round(each * minutes)) for each, least in pairs]
    some = [math.ceil(NEARLY_ALL * count) for count in usual] if limit == "all" else limit
    grid = {"encoder": "resnet18", "compare": [], "decoders": ["nic"]}
    values = merged(asked, {**grid, "data": {"limit": some, "folds": "none"}})
    with planned(values, layout, force) as plan:
        check_before_work(plan)
        restore(plan.bench)
        files, started = plan.prepare.settings["files"], monotonic()
        data = plan.prepare.data
        seconds = (monotonic() - started) / len(data.images)
    for warning in read_json_if_whole(data.folder / REMARKS_FILE)[1:]:
        warn(warning)

    summary, seen = data.summary, data.summary["images"]
    is_cut = limit == "all" and summary["left_out"].get(BEYOND_LIMIT)
    train, val, test = ((summary["before_limit"] if is_cut else seen)[split] for split in SPLITS)
    held_out = zip((val, test), usual[1:], strict=True)
    judging, testing = (own if own <= NEARLY_ALL * count else count for own, count in held_out)
    photos = Photos(
        train, val, test, judging, testing, summary["captions"]["train"] / seen["train"]
    )
    can_fold = (
        len(summary["drawn_splits"]) == 2
        and summary["subjects"] >= LEAST_UNITS_TO_FOLD
        and train + val + test <= MOST_PHOTOS_TO_FOLD
        and limit == "all"
    )
    return Survey(photos, values, files, can_fold, seconds)
