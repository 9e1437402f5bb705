"""Which photos `captionbench caption` is given, and what its output files call them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from captionbench.core.errors import UserError, some_of
from captionbench.datasets.folder import scan_folder
from captionbench.datasets.json_files import parse_json
from captionbench.datasets.names import comparable, file_name
from captionbench.datasets.readers.coco import images_by_id
from captionbench.datasets.readers.entries import CaptionFile
from captionbench.datasets.text_files import read_text


def photos_in(paths: Iterable[Path]) -> dict[Path, str]:
    """Each with its name: its path from the folder that was given, or else its file name."""
    named = {}
    for path in paths:
        if not path.is_dir():
            named[path] = path.name
        elif names := scan_folder(path).images:
            named |= {path / name: name for name in names}
        elif any(path.glob("*.safetensors")):
            raise UserError(f"{path} holds no images, but a model. Put --model before each model.")
        else:
            raise UserError(f"{path} holds no images. Name photos, or a folder that has some.")
    return named


def attention_names(named: Mapping[Path, str]) -> dict[Path, str]:
    """Each photo's picture, by its path from the folder for them."""
    repeats = Counter(named.values())
    return {
        path: f"{name}.{number}.png" if repeats[name] > 1 else f"{name}.png"
        for number, (path, name) in enumerate(named.items(), 1)
    }


def coco_ids(named: Mapping[Path, str], listing: Path | None) -> dict[Path, Any]:
    """The ids that `listing` gives the photos. Without one, their names."""
    ids: dict[Path, Any] = dict(named)
    if listing:
        known = _ids_by_name(listing)
        for path, name in named.items():
            ids[path] = known.get(comparable(name), known.get(comparable(path.name)))
        if unknown := [name for path, name in named.items() if ids[path] is None]:
            raise UserError(f"{listing} has no single id for {some_of(unknown)}. Leave those out.")
    if shared := [name for name, count in Counter(ids.values()).items() if count > 1]:
        raise UserError(
            f"Several photos would have the id {some_of(shared)}. Give the folder above them."
        )
    return ids


def _ids_by_name(listing: Path) -> dict[str, Any]:
    """By path, and by file name where only one image has it."""
    content = parse_json(read_text(listing), str(listing))
    file = CaptionFile(str(listing), "coco-json")
    images = images_by_id(file, content).values() if isinstance(content, dict) else ()
    file.refuse_errors()
    if not images or not all(isinstance(image.get("file_name"), str) for image in images):
        raise UserError(
            f'{listing} needs "images": a list of {{"id": 1, "file_name": "dog.jpg"}}. Give the '
            "data set's COCO annotation or image-info file."
        )
    pairs = [(comparable(image["file_name"]), image["id"]) for image in images]
    counts = Counter(file_name(name) for name, _ in pairs)
    return {file_name(name): i for name, i in pairs if counts[file_name(name)] == 1} | dict(pairs)
