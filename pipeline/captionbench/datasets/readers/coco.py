"""COCO caption JSON, of 2014 and 2017, which VizWiz and others use too."""

from typing import Any

from captionbench.datasets.problems import refusal, shown
from captionbench.datasets.readers.entries import (
    REJECTION_FLAGS,
    CaptionFile,
    Entry,
    Reading,
    cell_text,
    is_set,
)


def is_coco(content: Any) -> bool:
    annotations = content.get("annotations") if isinstance(content, dict) else None
    return isinstance(annotations, list) and any(
        isinstance(item, dict) and "image_id" in item and "caption" in item for item in annotations
    )


def read(name: str, content: dict[str, Any], reading: Reading) -> CaptionFile:
    file = CaptionFile(name, "coco-json")
    images = _images_by_id(file, content.get("images") or [])
    split_key, group_key = reading.settings.split_column or "split", reading.settings.group_column
    for number, annotation in enumerate(content["annotations"], 1):
        place = f"annotation {number}"
        if not isinstance(annotation, dict) or not annotation.keys() >= {"image_id", "caption"}:
            file.error(place, 'It needs both "image_id" and "caption". Mend or remove it.')
            continue
        image_id = cell_text(annotation["image_id"])
        if images and image_id not in images:
            file.error(place, f'No entry of "images" has the id {shown(image_id)}. Add one.')
            continue
        fields = {**images.get(image_id, {}), **annotation}
        rejected = any(is_set(annotation.get(flag)) for flag in REJECTION_FLAGS)
        names = (fields.get(key) for key in ("file_name", "filename", "coco_url"))
        file.entries.append(
            Entry(
                cell_text(next(filter(None, names), image_id)),
                file.captions_in(annotation["caption"], place, rejected),
                place,
                file.split_in(fields.get(split_key), place)
                if reading.settings.own_splits
                else None,
                cell_text(fields.get(group_key)),
            )
        )
    return file


def _images_by_id(file: CaptionFile, images: object) -> dict[str, dict[str, Any]]:
    if not isinstance(images, list) or not all(isinstance(i, dict) and "id" in i for i in images):
        raise refusal(
            file.name,
            None,
            '"images" must be a list of {"id": 1, "file_name": "dog.jpg"}. Mend or remove it.',
        )
    by_id: dict[str, dict[str, Any]] = {}
    for number, image in enumerate(images, 1):
        first = by_id.setdefault(cell_text(image["id"]), image)
        if first.get("file_name") != image.get("file_name"):
            file.error(
                f"image {number}",
                f"{shown(first.get('file_name'))} and {shown(image.get('file_name'))} share "
                f"the id {shown(image['id'])}. Give each its own.",
            )
    return by_id
