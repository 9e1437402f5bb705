"""From the data folder to an image table, captions per split and a vocabulary."""

from captionbench.core.errors import warn
from captionbench.datasets.prepared import write_captions, write_image_groups, write_images
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.summary import (
    SUMMARY,
    caption_concerns,
    concerns,
    describe,
    summarise,
    vocabulary_for,
)
from captionbench.datasets.table import read_dataset
from captionbench.datasets.vocabulary import write_vocabulary
from layout import PREPARED, data_folder, read_fingerprint, read_runtime

MOST_WARNINGS = 30


def main() -> None:
    settings = DataSettings(**read_fingerprint("prepare")["data"])
    dataset = read_dataset(data_folder(), workers=read_runtime().worker_count, settings=settings)
    vocabulary = vocabulary_for(dataset, settings)
    summary = summarise(dataset, vocabulary)

    write_images(PREPARED / "images.json", dataset.images)
    for split, captions in dataset.captions.items():
        write_captions(PREPARED / f"{split}.json", captions)
    write_image_groups(PREPARED / "groups.json", dataset.groups)
    write_vocabulary(PREPARED / "vocabulary.json", vocabulary)
    SUMMARY.write_json(PREPARED / "summary.json", summary)
    print(describe(summary, dataset))
    # Those of the whole data set come first.
    problems = sorted(dataset.problems, key=lambda problem: problem.place is not None)
    for warning in [
        *caption_concerns(dataset),
        *concerns(summary),
        *map(str, problems[:MOST_WARNINGS]),
    ]:
        warn(warning)
    if len(problems) > MOST_WARNINGS:
        warn(f"There are {len(problems) - MOST_WARNINGS:,} more, which `captionbench check` lists.")
