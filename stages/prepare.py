"""From the data folder to an image table, captions per split and a vocabulary."""

from captionbench.datasets.captions import write_captions
from captionbench.datasets.images import write_images
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.summary import SUMMARY, concerns, describe, summarise
from captionbench.datasets.table import read_dataset
from captionbench.datasets.vocabulary import build_vocabulary, write_vocabulary
from captionbench.errors import warn
from layout import PREPARED, data_folder, read_fingerprint, read_runtime


def main() -> None:
    settings = DataSettings(**read_fingerprint("prepare")["data"])
    limit = None if settings.limit == "all" else settings.limit
    workers = read_runtime().worker_count
    dataset = read_dataset(data_folder(), settings.skip_bad_images, workers, limit)
    vocabulary = build_vocabulary(
        (text for texts in dataset.captions["train"].values() for text in texts),
        settings.min_word_count,
        settings.max_caption_words,
        settings.letters_only,
    )
    summary = summarise(dataset, vocabulary)

    write_images(PREPARED / "images.json", dataset.images)
    for split, captions in dataset.captions.items():
        write_captions(PREPARED / f"{split}.json", captions)
    write_vocabulary(PREPARED / "vocabulary.json", vocabulary)
    SUMMARY.write_json(PREPARED / "summary.json", summary)
    print(describe(summary))
    for concern in concerns(summary):
        warn(concern)
