"""Refuse a cache, a model or a vocabulary that was made for other data or settings.

DVC keeps these in step. Copying files about, or running one stage alone, does not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from captionbench.core.errors import UserError, some_of
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.vocabulary import SPECIAL_WORDS, Vocabulary
from captionbench.features.cache import FeatureCache

_REMEDY = "Run `dvc repro` to make it again."


def check_cache(
    cache: FeatureCache, label: str, row: Mapping[str, Any], images: Sequence[ImageFile]
) -> None:
    """`row` is the encoder's fingerprint."""
    wanted, found = {"encoder": row.get("name", label)}, {"encoder": cache.record.get("encoder")}
    if settings := row.get("extract"):
        preprocessing = cache.record.get("preprocessing") or {}
        made = {**preprocessing, "grid": cache.record.get("grid")}
        for key in ("resize", "size", "grid"):
            if settings[key] != "auto":
                wanted[f"extract.{key}"], found[f"extract.{key}"] = settings[key], made.get(key)
        if "random" in (settings["weights"], cache.record.get("weights")):
            wanted["weights"], found["weights"] = settings["weights"], cache.record.get("weights")
    for key, value in wanted.items():
        if found[key] != value:
            raise UserError(
                f"{cache.path} was made with {key} {found[key]}, and this run has {value}. "
                + _REMEDY
            )
    cache.rows_of([image.id for image in images])
    digests = cache.photo_digests()
    if others := [i.id for i in images if digests.get(i.id, i.sha256) != i.sha256]:
        raise UserError(f"{cache.path} was made from other photos as {some_of(others)}. {_REMEDY}")


def check_vocabulary(path: Path, vocabulary: Vocabulary, expected: Vocabulary, of: str) -> None:
    """`path` holds `vocabulary`, and `of` says where the expected one is from."""
    found, wanted = asdict(vocabulary), asdict(expected)
    for key in wanted:
        if found[key] != wanted[key]:
            difference = f"{key} is {found[key]}, not {wanted[key]}"
            if key == "words":
                apart = sorted(set(vocabulary.words) ^ set(expected.words))
                difference = f"{len(vocabulary):,} words against {len(expected):,}, " + (
                    f"with {some_of(apart)} in only one" if apart else "in another order"
                )
            raise UserError(f"{path} has another vocabulary than {of}: {difference}. {_REMEDY}")


def check_words_of(path: Path, vocabulary: Vocabulary, train: Mapping[str, Sequence[str]]) -> None:
    """A vocabulary holds only words of the training captions."""
    unseen = set(vocabulary.words[len(SPECIAL_WORDS) :])
    for text in (text for texts in train.values() for text in texts):
        unseen.difference_update(vocabulary.split(text))
        if not unseen:
            return
    raise UserError(
        f"{path} is of other captions: the training split lacks {some_of(sorted(unseen))}. "
        + _REMEDY
    )


def check_model(path: Path, found: Mapping[str, object], wanted: Mapping[str, object]) -> None:
    for key, value in wanted.items():
        if found[key] != value:
            raise UserError(f"{path} has {key} {found[key]}, where {value} is due. {_REMEDY}")
