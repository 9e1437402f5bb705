"""What would stop a run hours in: weights that cannot be had, and too little disk."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from captionbench.core.disk import bytes_under
from captionbench.core.errors import UserError
from captionbench.core.progress import progress_bar
from captionbench.datasets.folder import scan_folder
from captionbench.datasets.table import read_dataset
from captionbench.experiment.plan import Plan, steps_by_task
from captionbench.experiment.steps.base import Counts

# It comes before the captions are read, so it takes the papers' data sets as its guide.
CAPTIONS_PER_IMAGE = 5
MOST_WORDS = 10_000
TRAINING_SHARE = 0.75


@dataclass(frozen=True)
class Readiness:
    """`missing` has, by label, what is wrong with an encoder's weights. Sizes are in bytes.

    `needed` is without what the outputs hold already.
    """

    images: int
    missing: dict[str, str]
    feature_bytes: int
    model_bytes: int
    needed: int


def check_readiness(plan: Plan) -> Readiness:
    counts, missing = _guessed_counts(plan), {}
    with progress_bar("check weights", len(plan.params.encoders), "encoder") as bar:
        for label in plan.params.encoders:
            bar.set_postfix_str(label, refresh=False)
            try:
                plan.features[label].check_source()
                plan.features[label].shapes  # noqa: B018
            except UserError as error:
                missing[label] = str(error)
            bar.update()
    plan.prepare.most_to_fold = 0  # To find out, it would read every photo.
    stages = {
        step: task.stage for task, steps in steps_by_task(plan.tasks).items() for step in steps
    }
    sizes = Counter[str]()
    for step, stage in stages.items():
        with suppress(UserError):  # which is among the missing
            sizes[stage] += round(step.size(counts))
    features, models = sizes["extract"], sizes["train"] + sizes["finetune"]
    needed = max(0, features + models - bytes_under(*plan.bench.layout.sides))
    return Readiness(counts.photos, missing, features, models, needed)


def _guessed_counts(plan: Plan) -> Counts:
    given = plan.params.data
    folder = scan_folder(plan.bench.layout.data_folder(given.dir))
    photos = len(folder.images) or len(read_dataset(folder.root, settings=given).images)
    if given.limit != "all":
        photos = min(photos, given.limit if isinstance(given.limit, int) else sum(given.limit))
    train = max(1, round(TRAINING_SHARE * photos))
    return Counts(photos, train, CAPTIONS_PER_IMAGE * train, min(MOST_WORDS, photos), 0)
