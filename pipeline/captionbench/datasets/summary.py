"""What was read from a data folder, in figures and in words."""

import re
from collections import Counter
from itertools import chain, islice
from statistics import fmean, median
from typing import Any

from captionbench.core.storage import StoredFormat, content_digest
from captionbench.datasets.languages import describe_language, foreign_share, is_in_latin_letters
from captionbench.datasets.leaks import leak_concerns, leaks_of, size_concerns
from captionbench.datasets.prepared import scales_of
from captionbench.datasets.problems import printable, shown
from captionbench.datasets.records import BySplit, Dataset
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.vocabulary import Vocabulary, build_vocabulary
from captionbench.datasets.words import UNSPACED

SUMMARY = StoredFormat("summary", 1)
LONGEST_PLAUSIBLE_WORD = 8  # in a script without spaces
# The share of captions from which each is told, its pattern, and what to say.
_SIGNS = (
    (0.3, r"\S\s*\|+\s*\S", "hold a |", "If it divides captions, give each a row or a column."),
    (0.05, r"</?[a-z]{1,8}>|&[a-z]{2,6};", "hold tags", "They count as words; remove them."),
    (0.01, "[ÃÂ][\xa0-\xbf]|â€|à[¤¦]|\ufffd", "look garbled", "Export them again as UTF-8."),
    (0.01, r"\?{3}", "hold ???", "If they were other letters, export them again as UTF-8."),
)


def vocabulary_for(captions: BySplit, settings: DataSettings) -> Vocabulary:
    return build_vocabulary(
        (text for texts in captions["train"].values() for text in texts),
        settings.min_word_count,
        settings.max_caption_words,
        settings.letters_only,
        settings.tokenizer,
    )


def counts_of(dataset: Dataset) -> dict[str, Any]:
    """With folds, `images` and `captions` are of the first, and `scored` and `units` of all."""
    by_split, held_out = dataset.captions, {k: v for k, v in dataset.pooled.items() if k != "train"}
    return {
        "annotation_format": dataset.format,
        "images": {split: len(images) for split, images in by_split.items()},
        "captions": {split: sum(map(len, images.values())) for split, images in by_split.items()},
        "left_out": dataset.left_out,
        "rejected_captions": dataset.rejected_captions,
        "drawn_splits": dataset.drawn_splits,
        **({"folds": len(dataset.folds)} if dataset.folds else {}),
        "scored": {split: len(images) for split, images in held_out.items()},
        "units": {
            split: len({dataset.groups.get(image, image) for image in images})
            for split, images in held_out.items()
        },
        "subjects": len({dataset.groups.get(image.id, image.id) for image in dataset.images}),
        "slices": list(dataset.slices),
        **({"before_limit": dataset.before_limit} if dataset.before_limit else {}),
        **({"group": dataset.group_column} if dataset.group_column else {}),
    }


def summarise(dataset: Dataset, vocabulary: Vocabulary) -> dict[str, Any]:
    known = set(vocabulary.words)
    lengths, covered, unsplit = [], 0, 0
    for texts in dataset.captions["train"].values():
        for text in texts:
            words = vocabulary.split(text)
            lengths.append(len(words))
            covered += sum(word in known for word in words)
            unsplit += not text.isascii() and any(map(_is_unsplit, words))
    val = [
        w for texts in dataset.captions["val"].values() for t in texts for w in vocabulary.split(t)
    ]
    return {
        **counts_of(dataset),
        # Without the pixels: the demo's differ a little from one build of Pillow to the next.
        "digest": content_digest(dataset.captions)[:16],
        "digests": {split: content_digest(own)[:16] for split, own in dataset.pooled.items()},
        **leaks_of(dataset, vocabulary),
        "tokenizer": vocabulary.tokenizer,
        "foreign_share": _foreign_share(dataset),
        "vocabulary": len(vocabulary),
        "vocabulary_coverage": covered / sum(lengths),
        "val_vocabulary_coverage": sum(word in known for word in val) / max(1, len(val)),
        "max_caption_words": vocabulary.max_words,
        "captions_cut": sum(length > vocabulary.max_words for length in lengths),
        "captions_not_split": unsplit,
        "mean_caption_words": sum(lengths) / len(lengths),
        "caption_words": {"min": min(lengths), "median": median(lengths), "max": max(lengths)},
    }


def _foreign_share(dataset: Dataset) -> float:
    """The held-out captions are judged by themselves, as they may be in another language."""
    texts = {split: list(chain(*own.values())) for split, own in dataset.captions.items()}
    return max(foreign_share(texts["train"]), foreign_share(texts["val"] + texts["test"]))


def describe(summary: dict[str, Any], dataset: Dataset | None = None) -> str:
    """`summary` may be only `counts_of` a data set."""
    sizes = ", ".join(
        f"{split} {count:,} ({summary['captions'][split]:,})"
        for split, count in summary["images"].items()
    )
    left_out = ", ".join(f"{n:,} {reason}" for reason, n in summary["left_out"].items() if n)
    drawn = " and ".join(summary.get("drawn_splits", ()))
    splits = f"{drawn} drawn from the other images by a hash" if drawn else "the data's own"
    if folds := summary.get("folds"):
        splits = f"{folds} folds, which test every image once; the counts are the first fold's"
    lines = [
        f"Format: {summary['annotation_format']}" + (f" ({dataset.source})" if dataset else ""),
        *_example(dataset),
        f"Images (captions): {sizes}",
        f"Splits: {splits}",
        f"Images left out: {left_out or 'none'}",
    ]
    if column := summary.get("group"):
        lines.append(f"Groups: photos with the same {column} count as one subject")
    if summary.get("rejected_captions"):
        lines.append(f"Captions left out: {summary['rejected_captions']:,} rejected or canned")
    if words := summary.get("caption_words"):
        lines += [
            f"Language: {describe_language(summary['foreign_share'])}",
            f"Tokenizer: {summary['tokenizer']}",
            f"Vocabulary: {summary['vocabulary']:,} entries, which cover "
            f"{summary['vocabulary_coverage']:.1%} of the training words and "
            f"{summary['val_vocabulary_coverage']:.1%} of the validation words",
            f"Caption length: {words['min']} to {words['max']} {_unit(summary)}, "
            f"{summary['mean_caption_words']:.1f} on average; {describe_cut(summary)}",
            f"Repeats: {len(summary['near_duplicates']):,} group(s) of near-duplicate photos; "
            f"{summary['test_captions_in_training']:.1%} of the test captions stand in training",
        ]
    if scales := scales_of(dataset.images if dataset else ()):
        ranges = (f"{one.black:g} to {one.white:g} for {one.kind}s" for one in scales)
        lines.append(f"Black to white in deep photos: {', '.join(ranges)}")
    if summary.get("slices"):
        lines.append(f"Slices: {', '.join(summary['slices'])}")
    return "\n".join(map(printable, lines))


def _example(dataset: Dataset | None) -> list[str]:
    first = islice(dataset.captions["train"].items(), 1) if dataset else ()
    return [f"Example: {name}, {shown(texts[0])}" for name, texts in first]


def describe_cut(summary: dict[str, Any]) -> str:
    cut = summary["captions_cut"]
    return (
        f"the limit of {summary['max_caption_words']} {_unit(summary)} cuts {cut:,} training "
        f"captions ({cut / summary['captions']['train']:.1%})"
    )


def _unit(summary: dict[str, Any]) -> str:
    return "characters" if summary["tokenizer"] == "characters" else "words"


def concerns(summary: dict[str, Any]) -> list[str]:
    """What makes scores misleading without making them impossible."""
    found, captions = leak_concerns(summary) + size_concerns(summary), summary["captions"]["train"]
    if summary["captions_not_split"] > 0.01 * captions:
        found.append(
            f"{summary['captions_not_split']:,} training captions are in a script without spaces, "
            "whose phrases count as one word each. Set data.tokenizer to characters."
        )
    if summary["captions_cut"] > 0.05 * captions:
        cut = describe_cut(summary).capitalize()
        found.append(f"{cut}. Raise data.max_caption_words, or set it to auto.")
    if summary["val_vocabulary_coverage"] < 0.8:
        lower = " lower data.min_word_count," if summary["vocabulary_coverage"] < 1 else ""
        found.append(
            f"The vocabulary has only {summary['val_vocabulary_coverage']:.0%} of the validation "
            "words, and a decoder that starts from nothing writes no others. "
            f"Add captions,{lower} or use the decoder lora, which can write any word."
        )
    return found


def _is_unsplit(word: str) -> bool:
    return len(UNSPACED.findall(word)) > LONGEST_PLAUSIBLE_WORD


def caption_concerns(dataset: Dataset) -> list[str]:
    by_image = [texts for images in dataset.captions.values() for texts in images.values()]
    captions = [text for texts in by_image[:: max(1, len(by_image) // 2000)] for text in texts]
    if not captions:
        return []
    found = []
    for least, pattern, sign, advice in _SIGNS:
        matching = [text for text in captions if re.search(pattern, text)]
        if (share := len(matching) / len(captions)) >= least:
            found.append(
                f"{share:.0%} of the captions {sign}, as in {shown(matching[0])}. {advice}"
            )
    commonest, count = Counter(captions).most_common(1)[0]
    if count > 0.5 * len(captions):
        found.append(f"Most captions are {shown(commonest)}. Check data.caption_columns.")
    elif (share := fmean(len(set(texts)) < len(texts) for texts in by_image)) > 0.5:
        found.append(
            f"{share:.0%} of the images have the same caption twice. Remove repeated rows."
        )
    if 0.1 < (share := fmean(map(is_in_latin_letters, captions))) < 0.9:
        found.append(
            f"{share:.0%} of the captions are in Latin letters and the rest are not. One model "
            "learns, and is scored against, them all. Keep one language in a run."
        )
    return found
