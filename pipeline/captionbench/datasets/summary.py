"""What was read from a data folder, in figures and in words."""

from collections import defaultdict
from typing import Any

from captionbench.datasets.records import Dataset
from captionbench.datasets.vocabulary import Vocabulary
from captionbench.datasets.words import split_words
from captionbench.storage import StoredFormat, content_digest

SUMMARY = StoredFormat("summary", 1)


def summarise(dataset: Dataset, vocabulary: Vocabulary) -> dict[str, Any]:
    by_split = dataset.captions
    captions = (text for texts in by_split["train"].values() for text in texts)
    sentences = [split_words(text, vocabulary.letters_only) for text in captions]
    words = [word for sentence in sentences for word in sentence]
    known = set(vocabulary.words)
    return {
        "annotation_format": dataset.format,
        # Without the pixels: the demo's differ a little from one build of Pillow to the next.
        "digest": content_digest(by_split)[:16],
        "images": {split: len(images) for split, images in by_split.items()},
        "captions": {split: sum(map(len, images.values())) for split, images in by_split.items()},
        "left_out": dataset.left_out,
        "photos_in_two_splits": _photos_in_two_splits(dataset),
        "vocabulary": len(vocabulary),
        "vocabulary_coverage": sum(word in known for word in words) / len(words),
        "max_caption_words": vocabulary.max_words,
        "captions_cut": sum(len(sentence) > vocabulary.max_words for sentence in sentences),
        "mean_caption_words": len(words) / len(sentences),
    }


def describe(summary: dict[str, Any]) -> str:
    sizes = ", ".join(
        f"{split} {count:,} ({summary['captions'][split]:,})"
        for split, count in summary["images"].items()
    )
    left_out = ", ".join(f"{n:,} {reason}" for reason, n in summary["left_out"].items() if n)
    return (
        f"Format: {summary['annotation_format']}\n"
        f"Images (captions): {sizes}\n"
        f"Images left out: {left_out or 'none'}\n"
        f"Vocabulary: {summary['vocabulary']:,} entries, which cover "
        f"{summary['vocabulary_coverage']:.1%} of the training words\n"
        f"Caption length: {summary['mean_caption_words']:.1f} words on average; limit "
        f"{summary['max_caption_words']}, which cuts {summary['captions_cut']:,} training captions"
    )


def concerns(summary: dict[str, Any]) -> list[str]:
    """What makes scores on this data misleading without making them impossible."""
    found = [
        f"{' and '.join(names)} are the same photo in different splits. Remove all but one."
        for names in summary["photos_in_two_splits"]
    ]
    if summary["mean_caption_words"] < 2.5:
        found.append(
            f"Captions have {summary['mean_caption_words']:.1f} words on average. If they are in a "
            "script without spaces, such as Chinese, put spaces between the words."
        )
    return found


def _photos_in_two_splits(dataset: Dataset) -> list[list[str]]:
    split_of = {name: split for split, images in dataset.captions.items() for name in images}
    copies = defaultdict(list)
    for image in dataset.images:
        copies[image.sha256].append(image.id)
    return [names for names in copies.values() if len({split_of[name] for name in names}) > 1]
