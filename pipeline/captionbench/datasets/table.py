"""One table of images, captions and splits, from a folder in any known format."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from captionbench.core.errors import some_of
from captionbench.datasets.drafts import HOW_TO_CHECK
from captionbench.datasets.drawing import Placing, draw_folds, draw_splits, short_splits, units_of
from captionbench.datasets.file_sets import has_images, names_of
from captionbench.datasets.folder import DataFolder, scan_folder
from captionbench.datasets.groups import group_by_subject
from captionbench.datasets.inspection import MISSING, fault, on_one_scale, usable_images
from captionbench.datasets.joins import photo_tables
from captionbench.datasets.labels import named_column, slices_of
from captionbench.datasets.leaks import copy_problems
from captionbench.datasets.matching import Matcher, Subject
from captionbench.datasets.problems import DataError, Problem, refusal, shown
from captionbench.datasets.readers import text_lines
from captionbench.datasets.readers.entries import Reading
from captionbench.datasets.records import (
    BAD_IMAGES,
    BEYOND_LIMIT,
    LEAST_IMAGES_PER_SPLIT,
    SPLITS,
    BySplit,
    Dataset,
    Split,
)
from captionbench.datasets.settings import AUTO_FOLDS, LEAST_UNITS_TO_FOLD, DataSettings
from captionbench.datasets.shards import spells_out_photos
from captionbench.datasets.sources import Sources, find_sources
from captionbench.datasets.splits import apply_split_lists, assign_splits
from captionbench.datasets.subset import subset
from captionbench.datasets.text_files import peek


def read_dataset(
    root: Path, settings: DataSettings | None = None, workers: int = 4, most_to_fold: int = 0
) -> Dataset:
    """Raises one error with every problem that stops the work."""
    try:
        dataset = survey(root, settings or DataSettings(), workers, most_to_fold)
        errors = [problem for problem in dataset.problems if problem.fatal]
    except DataError as error:
        errors = error.problems
    if errors:
        raise DataError(errors, f"The data in {root} cannot be used as it is:")
    return dataset


def survey(root: Path, settings: DataSettings, workers: int, most_to_fold: int = 0) -> Dataset:
    """What can be read, with its `problems`. It raises only where there is nothing to go on.

    With `folds: auto`, data that has no splits gets folds if it has at most `most_to_fold` photos.
    """
    folder = scan_folder(root)
    if not folder.images and not folder.shards and not _has_photos_in_text(folder):
        raise _no_images(folder)
    sources = find_sources(folder, settings)
    if not folder.images and not any(has_images(file, folder) for file in sources.files):
        file = sources.files[0]
        named = some_of([shown(entry.image) for entry in file.entries[:1]])
        raise _no_images(folder, f" {file.name} has only their names, such as {named}.")
    problems = [*sources.warnings, *(found for file in sources.files for found in file.problems)]
    if drafts := sum(file.drafts for file in sources.files):
        message = f"{drafts:,} captions are a model's drafts, and are left out. {HOW_TO_CHECK}"
        problems.append(Problem("", None, message, fatal=False))
    subjects, drawn = _subjects(folder, sources, settings, problems)
    group_column = settings.group_column
    if settings.group == "auto":
        group_column = group_by_subject(subjects, bool(drawn), problems)
    placed = {subject.id: subject for subject in subjects if subject.split}
    wanted, before_limit = list(placed.values()), Counter[Split]()
    if settings.limit != "all":
        splits = _placings(wanted, [], drawn, replace(settings, folds="none"), [])[0]
        wanted = [placed[name] for name in subset(splits, settings.limit)]
        before_limit.update(splits.values() if isinstance(settings.limit, tuple) else ())

    examined, copies = usable_images(folder, wanted, workers, settings.skip_bad_images, problems)
    usable = [placed[name] for name in examined]
    is_small = len(usable) <= most_to_fold and len(wanted) == len(placed)
    if settings.folds == "auto" and len(drawn) == 2 and is_small:
        has_enough = len(units_of(usable, copies, {})) >= LEAST_UNITS_TO_FOLD
        settings = replace(settings, folds=AUTO_FOLDS if has_enough else "none")
    placings = _placings(usable, copies, drawn, settings, problems)
    training = {name for placing in placings for name in placing if placing[name] == "train"}
    images = on_one_scale(folder, wanted, examined, training, workers, problems)
    problems += copy_problems(copies, placed, placings[0])
    folds: list[BySplit] = [
        {split: {s.id: s.captions for s in usable if placing[s.id] == split} for split in SPLITS}
        for placing in placings
    ]
    slices = slices_of(usable, settings, problems) if usable else {}
    if not any(problem.fatal for problem in problems):
        units = len({subject.group or subject.id for subject in usable})
        problems += _small_splits(folds, units, drawn)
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
        folds[0],
        left_out,
        {image.id: placed[image.id].group for image in images if placed[image.id].group},
        sum(file.rejected for file in sources.files),
        _described(sources),
        problems,
        drawn,
        copies,
        folds if settings.fold_count else [],
        slices,
        group_column,
        dict(before_limit),
    )


def _has_photos_in_text(folder: DataFolder) -> bool:
    return any(spells_out_photos(peek(folder.root / name)) for name in folder.texts[:100])


def _no_images(folder: DataFolder, detail: str = "") -> DataError:
    remedy = f"Unpack {some_of(folder.unread)} there" if folder.unread else "Put them there"
    return refusal(
        "",
        None,
        f"{folder.root} holds no images (JPEG, PNG, WebP, TIFF, JPEG 2000, BMP or GIF).{detail} "
        f"{remedy}, or set data.dir to a folder that has both the images and the captions.",
    )


def _subjects(
    folder: DataFolder, sources: Sources, settings: DataSettings, problems: list[Problem]
) -> tuple[list[Subject], list[Split]]:
    """The images that have captions, with the data's own splits; and the splits that it lacks."""
    matcher = Matcher(folder, problems)
    for file in sources.files:
        matcher.add(file)
    subjects = [subject for subject in matcher.subjects() if subject.captions]
    if not subjects:
        errors = [problem for problem in problems if problem.fatal]
        raise DataError(errors or [Problem(sources.files[0].name, None, "It holds no caption.")])
    if not any(subject.path for subject in subjects):
        problems += [fault(folder, s, fatal=True, cause=MISSING) for s in subjects[:3]]
        message = (
            f"None of the {len(subjects):,} images with captions is in the folder, whose images "
            f"have names such as {some_of(folder.images[:2])}. Check data.dir and the captions."
        )
        reading = Reading(settings, folder.has_image)
        if tables := some_of([file.name for file in photo_tables(folder, folder.texts, reading)]):
            message += (
                f" If {tables} says which photo each belongs to, give the column that they share "
                "one heading in both, such as photo_id."
            )
        raise DataError([Problem(sources.files[0].name, None, message), *problems])
    from_names = len({subject.split_of_file for subject in subjects}) > 1
    listed: set[Split] = set()
    if settings.own_splits and not from_names:
        listed = apply_split_lists(folder, sources, matcher, problems)
    return subjects, assign_splits(subjects, listed, settings, problems)


def _placings(
    subjects: list[Subject],
    copies: list[list[str]],
    lacking: list[Split],
    settings: DataSettings,
    problems: list[Problem],
) -> list[Placing]:
    """One for each fold, or else one alone."""
    given = {subject.id: subject.split for subject in subjects if subject.split}
    free, strata = [subject for subject in subjects if subject.split == "train"], {}
    if settings.stratum_column and not lacking:
        message = (
            "data.stratify has no effect, as the data has its own splits. To have them made anew, "
            "set data.splits to hash, or data.folds."
        )
        problems.append(Problem("", None, message, fatal=False))
    elif settings.stratum_column and free:
        strata = named_column(free, settings.stratum_column, "stratify", problems)
    # Where nearly all photos are copies they cannot stay together, and a warning says so.
    for together in (copies, []):
        units, moved = units_of(free, together, strata), False
        if settings.fold_count:
            placings = draw_folds(units, settings.fold_count)
        else:
            drawn, moved = draw_splits(units, lacking)
            placings = [given | drawn]
        if not any(short_splits(placing, ["train", *lacking]) for placing in placings):
            break
    if moved:
        message = (
            f"There are so few images or groups that some were moved to give each split "
            f"{LEAST_IMAGES_PER_SPLIT} images. Adding photos may move those again."
        )
        problems.append(Problem("", None, message, fatal=False))
    return placings


def _small_splits(folds: list[BySplit], units: int, drawn: list[Split]) -> list[Problem]:
    """`units` counts the groups, and the images that are in none."""
    sizes = {split: min(len(fold[split]) for fold in folds) for split in SPLITS}
    short = [split for split, size in sizes.items() if size < LEAST_IMAGES_PER_SPLIT]
    if not short:
        return []
    if (total := sum(map(len, folds[0].values()))) < len(SPLITS) * LEAST_IMAGES_PER_SPLIT:
        message = (
            f"There are {total} usable images with captions, and at least six are needed: two each "
            "to train, validate and test. Add photos with captions."
        )
    elif len(folds) > 1:
        grouped = f" in {units} group(s)" if units < total else ""
        message = (
            f"data.folds is {len(folds)}, and {total:,} images{grouped} cannot give each fold two "
            "images to train, validate and test. Set another number, or add photos."
        )
    elif len(drawn) == 2 and units < total:
        message = (
            f"The {total:,} images are in {units} group(s), which cannot give each split two "
            "images. Add photos of other groups, or set data.group to a finer column or none."
        )
    else:
        have = " ".join(f"The {split} split has {sizes[split]} usable images." for split in short)
        remedy = "Add photos with captions" + (
            "" if len(drawn) == 2 else ", or set data.splits to hash to have all splits made anew"
        )
        message = f"{have} Each split needs at least {LEAST_IMAGES_PER_SPLIT}. {remedy}."
    return [Problem("", None, message)]


def _described(sources: Sources) -> str:
    first = sources.files[0]
    if first.format == text_lines.NAME:
        return "a text file beside each image"
    names = some_of(names_of(sources.files))
    return f"{names}; {first.columns}" if first.columns else names
