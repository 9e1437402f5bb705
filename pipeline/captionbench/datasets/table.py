"""One table of images, captions and splits, from a folder in any known format."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from captionbench.datasets import flickr
from captionbench.datasets.folder import DataFolder, scan_folder
from captionbench.datasets.images import ImageFile
from captionbench.datasets.photos import open_photo
from captionbench.datasets.records import (
    BEYOND_LIMIT,
    LEAST_IMAGES_PER_SPLIT,
    SPLITS,
    Annotations,
    Dataset,
    Split,
)
from captionbench.datasets.subset import subset
from captionbench.errors import UserError, some_of
from captionbench.storage import file_digest

READERS = (flickr,)


def read_dataset(
    root: Path, skip_bad_images: bool = False, workers: int = 4, limit: int | None = None
) -> Dataset:
    folder = scan_folder(root)
    annotations = _read_annotations(folder)
    splits = _assign_splits(annotations, root)
    captioned = sorted(splits.keys() & annotations.captions.keys())
    wanted = subset({name: splits[name] for name in captioned}, limit) if limit else captioned
    with ThreadPoolExecutor(workers) as pool:
        found = dict(zip(wanted, pool.map(partial(_inspect, folder), wanted), strict=True))
    images = [image for image in found.values() if isinstance(image, ImageFile)]
    bad = [f"{name} ({fault})" for name, fault in found.items() if isinstance(fault, str)]
    if bad and not skip_bad_images:
        raise UserError(
            f"{len(bad)} of the images that {root / annotations.file} names cannot be used: "
            f"{some_of(bad, 20)}. Restore them, or set data.skip_bad_images=true to leave them out."
        )
    _refuse_aliases(images, root / annotations.file)

    captions: dict[Split, dict[str, list[str]]] = {split: {} for split in SPLITS}
    for image in images:
        captions[splits[image.id]][image.id] = annotations.captions[image.id]
    _refuse_small_splits(captions, root)
    named = {folder.find_image(name) for name in annotations.captions.keys() | splits.keys()}
    left_out = {
        "in no split list": len(annotations.captions.keys() - splits.keys()),
        "without captions": len(splits) - len(captioned) + len(set(folder.images) - named),
        "missing or unreadable": len(bad),
    }
    if len(wanted) < len(captioned):
        left_out[BEYOND_LIMIT] = len(captioned) - len(wanted)
    return Dataset(annotations.format, images, captions, left_out)


def _read_annotations(folder: DataFolder) -> Annotations:
    for reader in READERS:
        if annotations := reader.read(folder):
            return annotations
    known = " or ".join(reader.DESCRIPTION for reader in READERS)
    raise UserError(
        f"{folder.root} has no caption file in a known format. Unpack any archives in it, "
        f"or add {known}, with a name that ends in .txt."
    )


def _assign_splits(annotations: Annotations, root: Path) -> dict[str, Split]:
    """The data's own splits. Those that it lacks are drawn from its training images."""
    splits = annotations.splits or dict.fromkeys(annotations.captions, "train")
    if "train" not in splits.values():
        raise UserError(
            f"{root} has split lists, but none for training. Add train.txt, with an image name "
            "on each line, or remove the other lists to have all splits made for you."
        )
    lacking = set(SPLITS) - set(splits.values())
    return {
        name: drawn if split == "train" and (drawn := _drawn_split(name)) in lacking else split
        for name, split in splits.items()
    }


def _drawn_split(name: str) -> Split:
    """A tenth each to validation and test, by name alone, so new photos move no old one."""
    tenth = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) % 10
    return "val" if tenth == 0 else "test" if tenth == 1 else "train"


def _inspect(folder: DataFolder, name: str) -> ImageFile | str:
    """The image's row of the table, or what is wrong with it."""
    path = folder.find_image(name)
    if path is None:
        return "missing"
    try:
        open_photo(folder.root / path, least_side=8)
    except UserError:
        return "unreadable"
    return ImageFile(name, path, file_digest(folder.root / path))


def _refuse_aliases(images: Iterable[ImageFile], caption_file: Path) -> None:
    """One file under two spellings would count as two images, maybe in different splits."""
    first_name: dict[str, str] = {}
    for image in images:
        if first_name.setdefault(image.path, image.id) != image.id:
            raise UserError(
                f"{caption_file} names {image.path} both '{first_name[image.path]}' and "
                f"'{image.id}'. Use one spelling."
            )


def _refuse_small_splits(captions: dict[Split, dict[str, list[str]]], root: Path) -> None:
    for split, images in captions.items():
        if len(images) < LEAST_IMAGES_PER_SPLIT:
            raise UserError(
                f"The {split} split of {root} has {len(images)} usable images with captions, and "
                f"needs at least {LEAST_IMAGES_PER_SPLIT}. Add photos, or list them in train.txt, "
                "val.txt and test.txt, under the names that the caption file uses."
            )
