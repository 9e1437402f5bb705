"""One table of images, captions and splits, from a folder in any known format."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from captionbench.core.errors import some_of
from captionbench.core.storage import file_digest
from captionbench.datasets.folder import DataFolder, scan_folder
from captionbench.datasets.matching import Matcher, Subject
from captionbench.datasets.names import UNCONVERTED_SUFFIXES
from captionbench.datasets.photos import CONVERSION_HINTS, UnreadablePhoto, open_photo
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.problems import DataError, Problem, refusal
from captionbench.datasets.readers import sidecars
from captionbench.datasets.records import (
    BAD_IMAGES,
    BEYOND_LIMIT,
    LEAST_IMAGES_PER_SPLIT,
    SPLITS,
    Dataset,
    Split,
)
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.sources import Sources, find_sources
from captionbench.datasets.split_lists import apply_split_lists
from captionbench.datasets.splits import assign_splits
from captionbench.datasets.subset import subset

_IMAGES_PER_TASK = 64


def read_dataset(
    root: Path,
    skip_bad_images: bool = False,
    workers: int = 4,
    limit: int | None = None,
    settings: DataSettings | None = None,
) -> Dataset:
    """Raises one error with every problem that stops the work."""
    settings = settings or DataSettings()
    settings = replace(settings, skip_bad_images=skip_bad_images or settings.skip_bad_images)
    try:
        dataset = survey(root, settings, workers, limit)
        errors = [problem for problem in dataset.problems if problem.fatal]
    except DataError as error:
        errors = error.problems
    if errors:
        raise DataError(errors, f"The data in {root} cannot be used as it is:")
    return dataset


def survey(root: Path, settings: DataSettings, workers: int, limit: int | None = None) -> Dataset:
    """What can be read, with its `problems`. It raises only where there is nothing to go on."""
    folder = scan_folder(root)
    _refuse_a_folder_without_images(folder)
    sources = find_sources(folder, settings)
    problems = [*sources.warnings, *(found for file in sources.files for found in file.problems)]
    subjects, drawn = _subjects(folder, sources, settings, problems)
    placed = {subject.id: subject for subject in subjects if subject.split}
    splits = {name: subject.split for name, subject in placed.items() if subject.split}
    limit = limit or (None if settings.limit == "all" else settings.limit)
    wanted = [placed[name] for name in (subset(splits, limit) if limit else splits)]

    images = _usable_images(folder, wanted, workers, settings.skip_bad_images, problems)
    captions: dict[Split, dict[str, list[str]]] = {split: {} for split in SPLITS}
    for image in images:
        captions[splits[image.id]][image.id] = placed[image.id].captions
    problems += _repeated_photos(images, placed)
    if not any(problem.fatal for problem in problems):
        problems += _small_splits(captions)
    left_out = {
        "in no split list": len(subjects) - len(placed),
        "without captions": len(set(folder.images) - {subject.path for subject in subjects}),
        BAD_IMAGES: len(wanted) - len(images),
    }
    if len(wanted) < len(placed):
        left_out[BEYOND_LIMIT] = len(placed) - len(wanted)
    return Dataset(
        sources.files[0].format,
        images,
        captions,
        left_out,
        {image.id: placed[image.id].group for image in images if placed[image.id].group},
        sum(file.rejected for file in sources.files),
        _described(sources),
        problems,
        drawn,
    )


def _refuse_a_folder_without_images(folder: DataFolder) -> None:
    if not folder.images:
        remedy = f"Unpack {some_of(folder.unread)} there" if folder.unread else "Put them there"
        raise refusal(
            "",
            None,
            f"{folder.root} holds no images (JPEG, PNG, WebP, TIFF, BMP or GIF). {remedy}, or set "
            "data.dir to a folder that has both the images and the captions.",
        )


def _subjects(
    folder: DataFolder, sources: Sources, settings: DataSettings, problems: list[Problem]
) -> tuple[list[Subject], list[Split]]:
    """The images that have captions, with their splits; and which of those were drawn."""
    matcher = Matcher(folder, problems)
    for file in sources.files:
        matcher.add(file)
    subjects = [subject for subject in matcher.subjects() if subject.captions]
    if not subjects:
        errors = [problem for problem in problems if problem.fatal]
        raise DataError(errors or [Problem(sources.files[0].name, None, "It holds no caption.")])
    if not any(subject.path for subject in subjects):
        problems += [_fault(folder, s, fatal=True, cause="is missing.") for s in subjects[:3]]
        message = (
            f"None of the {len(subjects):,} images with captions is in the folder, whose images "
            f"have names such as {some_of(folder.images[:2])}. Check data.dir and the captions."
        )
        raise DataError([Problem(sources.files[0].name, None, message), *problems])
    from_names = len({subject.split_of_file for subject in subjects}) > 1
    listed: set[Split] = set()
    if settings.own_splits and not from_names:
        listed = apply_split_lists(folder, sources, matcher, problems)
    return subjects, assign_splits(subjects, listed, settings, problems)


def _usable_images(
    folder: DataFolder, subjects: list[Subject], workers: int, skip: bool, problems: list[Problem]
) -> list[ImageFile]:
    def inspect(start: int) -> list[ImageFile | str]:
        return list(map(partial(_inspect, folder), subjects[start : start + _IMAGES_PER_TASK]))

    with ThreadPoolExecutor(workers) as pool:
        parts = pool.map(inspect, range(0, len(subjects), _IMAGES_PER_TASK))
        found = [result for part in parts for result in part]
    pairs = zip(subjects, found, strict=True)
    faults = [_fault(folder, s, not skip, cause) for s, cause in pairs if isinstance(cause, str)]
    if faults:
        outcome = (
            "are left out, as data.skip_bad_images asks."
            if skip
            else "cannot be used. Restore them, or set data.skip_bad_images=true to leave them out."
        )
        count = f"{len(faults):,} of the {len(subjects):,} images"
        problems += [Problem("", None, f"{count} {outcome}", not skip), *faults]
    return [image for image in found if isinstance(image, ImageFile)]


def _inspect(folder: DataFolder, subject: Subject) -> ImageFile | str:
    """The image's row of the table, or what is wrong with it."""
    if subject.path is None:
        return "is missing."
    try:
        subject.path.encode()
        open_photo(folder.root / subject.path, least_side=8)
    except UnicodeEncodeError:
        return "has a name that is not UTF-8. Rename it."
    except UnreadablePhoto as error:
        return f"is unreadable: {error.cause}"
    return ImageFile(subject.id, subject.path, file_digest(folder.root / subject.path))


def _fault(folder: DataFolder, subject: Subject, fatal: bool, cause: str) -> Problem:
    if subject.path is None:
        suffix = Path(subject.name).suffix.lower()
        if namesakes := folder.namesakes(subject.name):
            cause += f" Is {namesakes[0]} meant?"
        elif suffix in UNCONVERTED_SUFFIXES:
            cause += f" {CONVERSION_HINTS['HEIC' if 'hei' in suffix else 'DICOM']}"
    return subject.problem(f"{subject.path or subject.name} {cause}", fatal)


def _repeated_photos(images: list[ImageFile], subjects: dict[str, Subject]) -> list[Problem]:
    copies = defaultdict(list)
    for image in images:
        copies[image.sha256].append(subjects[image.id])
    return [
        same[-1].problem(
            f"{' and '.join(f'{s.id} ({s.split})' for s in same[:10])} are the same photo in "
            "different splits. Remove all but one.",
            fatal=False,
        )
        for same in copies.values()
        if len({subject.split for subject in same}) > 1
    ]


def _small_splits(captions: dict[Split, dict[str, list[str]]]) -> list[Problem]:
    return [
        Problem(
            "",
            None,
            f"The {split} split has {len(images)} usable images with captions, and needs at least "
            f"{LEAST_IMAGES_PER_SPLIT}. Add photos to it.",
        )
        for split, images in captions.items()
        if len(images) < LEAST_IMAGES_PER_SPLIT
    ]


def _described(sources: Sources) -> str:
    first = sources.files[0]
    if first.format == sidecars.NAME:
        return "a text file beside each image"
    names = some_of([file.name for file in sources.files])
    return f"{names}; {first.columns}" if first.columns else names
