"""Decode every photo once, to find those that are missing, unreadable, blank or copies."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from captionbench.core.errors import some_of
from captionbench.datasets.duplicates import LEAST_SIDE, Likeness, near_duplicates
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.matching import Subject
from captionbench.datasets.names import UNCONVERTED_SUFFIXES, comparable, file_name
from captionbench.datasets.photos import (
    CONVERSION_HINTS,
    ChangedPhoto,
    UnreadablePhoto,
    examine_photo,
)
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.problems import Problem
from captionbench.datasets.scales import Scale, shared_scales
from captionbench.datasets.shards import photos_in, shard_of

MISSING = "is missing."
_IMAGES_PER_TASK = 8
_Job = tuple[Subject, Path | bytes]


class Examined(NamedTuple):
    image: ImageFile
    is_blank: bool
    likeness: Likeness


def usable_images(
    folder: DataFolder, subjects: list[Subject], workers: int, skip: bool, problems: list[Problem]
) -> tuple[dict[str, Examined], list[list[str]]]:
    """By id, each on its own scale. And the groups of those that are near-duplicates."""
    found, usable, faults = _examine_all(folder, subjects, workers, ()), {}, []
    for subject in subjects:
        if isinstance(result := found.get(subject.id, MISSING), str):
            faults.append(fault(folder, subject, not skip, result))
        else:
            usable[subject.id] = result
    if faults:
        outcome = (
            "are left out, as data.skip_bad_images asks."
            if skip
            else "cannot be used. Restore them, or set data.skip_bad_images=true to leave them out."
        )
        count = f"{len(faults):,} of the {len(subjects):,} images"
        problems += [Problem("", None, f"{count} {outcome}", not skip), *faults]
    digests = {name: one.image.sha256 for name, one in usable.items()}
    return usable, near_duplicates(digests, {name: one.likeness for name, one in usable.items()})


def on_one_scale(
    folder: DataFolder,
    subjects: list[Subject],
    found: dict[str, Examined],
    training: Collection[str],
    workers: int,
    problems: list[Problem],
) -> list[ImageFile]:
    """The `training` photos set it, where they have deep ones. Others are decoded again on it."""
    own = {name: one.image.scale for name, one in found.items() if one.image.scale}
    kinds = {scale.kind for name, scale in own.items() if name in training}
    scales = shared_scales(s for name, s in own.items() if name in training or s.kind not in kinds)
    others = [
        subject for subject in subjects if subject.id in own and own[subject.id] not in scales
    ]
    again, found = _examine_all(folder, others, workers, scales), dict(found)
    for subject in others:
        if not isinstance(result := again.get(subject.id), Examined):
            raise ChangedPhoto(folder.root / str(subject.path))
        found[subject.id] = result
    if blank := [name for name, one in found.items() if one.is_blank]:
        message = (
            f"{len(blank):,} of the {len(subjects):,} images come out blank, in one shade all "
            f"over: {some_of(blank)}. Remove them, or save what they should show as 8-bit RGB."
        )
        problems.append(Problem("", None, message, fatal=False))
    return [one.image for one in found.values()]


def fault(folder: DataFolder, subject: Subject, fatal: bool, cause: str) -> Problem:
    if subject.path is None:
        suffix = Path(subject.name).suffix.lower()
        if namesakes := folder.namesakes(subject.name):
            cause += f" Is {namesakes[0]} meant?"
        elif suffix in UNCONVERTED_SUFFIXES:
            cause += f" {CONVERSION_HINTS['HEIC' if 'hei' in suffix else 'DICOM']}"
        elif file_name(comparable(subject.name)) in folder.unknown:
            cause = "is of a kind that is not read. Convert it to PNG or TIFF, and name that."
    name = subject.name if subject.in_shard else subject.path or subject.name
    return Problem(subject.file, subject.place, f"{name} {cause}", fatal, name)


def _photos(folder: DataFolder, subjects: list[Subject]) -> Iterator[_Job]:
    held: dict[str, dict[str, Subject]] = defaultdict(dict)
    for subject in subjects:
        if subject.path and subject.in_shard and (place := shard_of(folder.root, subject.path)):
            held[place[0]][place[1]] = subject
        elif subject.path:
            yield subject, folder.root / subject.path
    for shard, own in held.items():
        yield from ((own[key], photo) for key, photo in photos_in(folder.root, shard, own))


def _examine_all(
    folder: DataFolder, subjects: list[Subject], workers: int, scales: Sequence[Scale]
) -> dict[str, Examined | str]:
    """By id. A text says what is wrong with that photo."""
    found: dict[str, Examined | str] = {}
    jobs = _photos(folder, subjects)
    tasks = iter(lambda: list(islice(jobs, _IMAGES_PER_TASK)), [])
    with ThreadPoolExecutor(workers) as pool:
        # A few at a time, since a shard's photos wait in memory.
        while some := list(islice(tasks, 2 * workers)):
            for part in pool.map(partial(_examine_each, scales), some):
                found |= part
    return found


def _examine_each(scales: Sequence[Scale], jobs: Sequence[_Job]) -> dict[str, Examined | str]:
    return {subject.id: _examine(subject, photo, scales) for subject, photo in jobs}


def _examine(subject: Subject, photo: Path | bytes, scales: Sequence[Scale]) -> Examined | str:
    try:
        str(subject.path).encode()
        found = examine_photo(photo, LEAST_SIDE, scales)
        image = ImageFile(subject.id, str(subject.path), found.sha256, scale=found.scale)
        return Examined(image, found.is_blank, Likeness.of(found.photo))
    except UnicodeEncodeError:
        return "has a name that is not UTF-8. Rename it."
    except UnreadablePhoto as error:
        return f"is unreadable: {error.cause}"
