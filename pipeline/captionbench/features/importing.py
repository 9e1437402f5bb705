"""Features made elsewhere, as a cache like any other. docs/encoders.md has the layouts."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import h5py
import numpy as np

from captionbench.core.errors import UserError, some_of
from captionbench.core.progress import progress_bar
from captionbench.datasets.names import IMAGE_SUFFIXES
from captionbench.datasets.text_files import filled_lines, read_text
from captionbench.features.cache import FEATURES, write_cache
from captionbench.features.import_settings import ImportSettings

ARRAY_NAMES = ("regions", "features", "pooled")


@dataclass(frozen=True)
class _Stored:
    """`read` takes a place in `names`, and gives one image's array and its pooled one, if any."""

    names: list[str]
    read: Callable[[int], tuple[np.ndarray, np.ndarray | None]]
    record: dict[str, Any] = field(default_factory=dict)


def import_features(
    label: str, settings: ImportSettings, image_ids: Sequence[str], path: Path
) -> None:
    source = Path(settings.features)
    with (
        _opened(settings) as stored,
        progress_bar(f"import {label}", len(image_ids), "image") as bar,
    ):

        def images() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for arrays in _read_images(stored, image_ids, source):
                bar.update()
                yield arrays

        unknown = {"parameters": None, "top5_error": None}
        record: dict[str, Any] = {"weights": f"imported from {source.name}", **unknown}
        record |= {**stored.record, "encoder": label}
        if settings.parameters is not None:
            record["parameters"] = settings.parameters
        write_cache(path, image_ids, record, images())


def shapes_in(settings: ImportSettings) -> tuple[int, int, int]:
    """The first image's number of regions, their width, and that of its pooled vector."""
    with _opened(settings) as stored:
        if not stored.names:
            raise _unreadable(Path(settings.features), "it has no arrays")
        regions, pooled = next(_read_images(stored, stored.names[:1], Path(settings.features)))
    return regions.shape[1], regions.shape[2], pooled.shape[1]


@contextmanager
def _opened(settings: ImportSettings) -> Iterator[_Stored]:
    with ExitStack() as open_files:
        try:
            stored = _open(settings, open_files)
        except (OSError, ValueError, TypeError, EOFError) as error:
            raise _unreadable(Path(settings.features), error) from error
        yield stored


def _open(settings: ImportSettings, open_files: ExitStack) -> _Stored:
    source = Path(settings.features)
    if source.is_dir():
        files = sorted(file for file in source.rglob("*.npy") if not file.name.startswith("."))
        names = [file.relative_to(source).as_posix().removesuffix(".npy") for file in files]
        return _Stored(names, lambda place: (np.load(files[place]), None))
    if source.suffix.lower() == ".npy":
        array = np.load(source, mmap_mode="r")
        return _by_rows(source, array, None, _listed(settings.ids_file(), source))
    file = open_files.enter_context(h5py.File(source, "r"))
    key = next((key for key in ARRAY_NAMES if isinstance(file.get(key), h5py.Dataset)), None)
    if key is None:
        return _by_dataset(file)
    if settings.ids is None and "image_ids" in file:
        ids = file["image_ids"]
        names = list(ids.asstr("utf-8")[:]) if ids.dtype.kind in "OS" else list(map(str, ids[:]))
    else:
        names = _listed(settings.ids_file(), source)
    ours = file.attrs.get("format") == FEATURES.header["format"]
    stored = _by_rows(source, file[key], file.get("pooled"), names)
    return _Stored(names, stored.read, json.loads(file.attrs["record"]) if ours else {})


def _by_rows(source: Path, array: Any, pooled: Any, names: list[str]) -> _Stored:
    for part in (array, array if pooled is None else pooled):
        if len(part) != len(names):
            raise UserError(
                f"{source} has {len(part)} rows, but {len(names)} image names go with it. "
                "Give one name a row."
            )
    return _Stored(names, lambda row: (array[row], None if pooled is None else pooled[row]))


def _by_dataset(file: h5py.File) -> _Stored:
    names: list[str] = []
    file.visititems(lambda name, item: names.append(name) if hasattr(item, "shape") else None)
    return _Stored(names, lambda place: (file[names[place]][()], None))


def _listed(ids_file: Path | None, source: Path) -> list[str]:
    if ids_file is None:
        raise UserError(
            f"Nothing says which image each row of {source} belongs to. List the image names, one "
            f"a line, in {source.with_suffix('.txt')}, or in a file that the variant's `ids` names."
        )
    return [line for _, line in filled_lines(read_text(ids_file))]


def _read_images(
    stored: _Stored, image_ids: Sequence[str], source: Path
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of one image."""
    first_shape = None
    for image, place in zip(image_ids, _places(stored.names, image_ids, source), strict=True):
        try:
            array, pooled = stored.read(place)
            regions = _as_regions(np.asarray(array, np.float32))
        except (OSError, ValueError, EOFError) as error:
            raise _unreadable(source, f"{image}: {error}") from error
        first_shape = first_shape or regions.shape
        if regions.shape != first_shape:
            raise UserError(
                f"{source} has features of shape {regions.shape} for {image}, but {first_shape} "
                f"for {image_ids[0]}. Give every image the same number of regions."
            )
        yield regions[None], np.reshape(regions.mean(axis=0) if pooled is None else pooled, (1, -1))


def _places(names: list[str], image_ids: Sequence[str], source: Path) -> list[int]:
    """By the whole name; failing that, without the suffix, and then without folders."""
    places: dict[str, int] = {}
    for key in (str, _without_suffix, lambda name: PurePosixPath(_without_suffix(name)).name):
        candidates: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            candidates.setdefault(key(name), []).append(place)
        for image in image_ids:
            if image not in places and (found := candidates.get(key(image))):
                if len(found) > 1:
                    raise UserError(f"{source} has {len(found)} entries for {image}. Keep one.")
                places[image] = found[0]
    if missing := [image for image in image_ids if image not in places]:
        raise UserError(
            f"{source} has no features for {len(missing)} images: {some_of(missing)}. Its own "
            f"names are such as {some_of(names[:2])}. Use the names that the captions use."
        )
    owners: dict[int, str] = {}
    for image, place in places.items():
        if owners.setdefault(place, image) != image:
            raise UserError(
                f"The entry {names[place]} of {source} fits both {owners[place]} and {image}. "
                "Use the whole names that the captions use."
            )
    return [places[image] for image in image_ids]


def _without_suffix(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    return str(path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path)


def _as_regions(array: np.ndarray) -> np.ndarray:
    """(R, D). A square map shows by its shape which axis holds the channels."""
    while array.ndim > 1 and len(array) == 1:  # a batch of one, or a single region
        array = array[0]
    if array.ndim in (1, 2):
        return np.atleast_2d(array)
    if array.ndim == 3 and array.shape[0] == array.shape[1] != array.shape[2]:
        return array.reshape(-1, array.shape[2])
    if array.ndim == 3 and array.shape[0] != array.shape[1] == array.shape[2]:
        return array.reshape(len(array), -1).T
    raise ValueError(f"the shape {array.shape} does not show which axis holds the channels")


def _unreadable(source: Path, cause: object) -> UserError:
    return UserError(
        f"{source} cannot be read as features ({cause}). Save arrays of numbers as .npy or HDF5, "
        "with the shape (width) or (regions, width) for each image."
    )
