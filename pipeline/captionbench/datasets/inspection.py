"""Decode every photo once, to find those that are missing, unreadable, blank or copies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from captionbench.core.errors import some_of
from captionbench.datasets.duplicates import LEAST_SIDE, Likeness, near_duplicates
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.matching import Subject
from captionbench.datasets.names import UNCONVERTED_SUFFIXES, comparable, file_name
from captionbench.datasets.photos import CONVERSION_HINTS, UnreadablePhoto, examine_photo
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.problems import Problem
from captionbench.datasets.shards import photos_in, shard_of

MISSING = "is missing."
_IMAGES_PER_TASK = 8
_Job = tuple[Subject, Path | bytes]
# A photo's digest, whether it is blank, and its likeness; or else what is wrong with it.
_Examined = tuple[str, bool, Likeness] | str


def usable_images(
    folder: DataFolder, subjects: list[Subject], workers: int, skip: bool, problems: list[Problem]
) -> tuple[list[ImageFile], list[list[str]]]:
    """And the groups of those that are near-duplicates."""
    found: dict[str, _Examined] = {}
    jobs = _photos(folder, subjects)
    tasks = iter(lambda: list(islice(jobs, _IMAGES_PER_TASK)), [])
    with ThreadPoolExecutor(workers) as pool:
        # A few at a time, since a shard's photos wait in memory.
        while some := list(islice(tasks, 2 * workers)):
            for part in pool.map(_examine_each, some):
                found |= part
    images, blank, faults, likenesses = [], [], [], {}
    for subject in subjects:
        if isinstance(result := found.get(subject.id, MISSING), str):
            faults.append(fault(folder, subject, not skip, result))
        else:
            images.append(ImageFile(subject.id, str(subject.path), result[0]))
            blank += [subject.id] * result[1]
            likenesses[subject.id] = result[2]
    if faults:
        outcome = (
            "are left out, as data.skip_bad_images asks."
            if skip
            else "cannot be used. Restore them, or set data.skip_bad_images=true to leave them out."
        )
        count = f"{len(faults):,} of the {len(subjects):,} images"
        problems += [Problem("", None, f"{count} {outcome}", not skip), *faults]
    if blank:
        message = (
            f"{len(blank):,} of the {len(subjects):,} images come out blank, in one shade all "
            f"over: {some_of(blank)}. Remove them, or save what they should show as 8-bit RGB."
        )
        problems.append(Problem("", None, message, fatal=False))
    return images, near_duplicates({image.id: image.sha256 for image in images}, likenesses)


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


def _examine_each(jobs: Sequence[_Job]) -> dict[str, _Examined]:
    return {subject.id: _examine(subject, photo) for subject, photo in jobs}


def _examine(subject: Subject, photo: Path | bytes) -> _Examined:
    try:
        str(subject.path).encode()
        digest, is_blank, pixels = examine_photo(photo, LEAST_SIDE)
        return digest, is_blank, Likeness.of(pixels)
    except UnicodeEncodeError:
        return "has a name that is not UTF-8. Rename it."
    except UnreadablePhoto as error:
        return f"is unreadable: {error.cause}"
