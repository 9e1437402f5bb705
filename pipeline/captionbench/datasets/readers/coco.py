"""COCO caption JSON, of 2014 and 2017, which VizWiz and others use too."""

import re
from typing import Any

from captionbench.datasets.names import comparable, stem
from captionbench.datasets.problems import Place, refusal, shown
from captionbench.datasets.readers.entries import (
    REJECTION_FLAGS,
    CaptionFile,
    Entry,
    Reading,
    cell_text,
    is_set,
    labels_in,
)
from captionbench.datasets.readers.nested import needs_a_path

_OF_THE_FORMAT = (
    *("id", "image_id", "caption", "file_name", "filename", "width", "height", "license"),
    *("coco_url", "flickr_url", "date_captured", *REJECTION_FLAGS),
)


def is_coco(content: Any) -> bool:
    annotations = content.get("annotations") if isinstance(content, dict) else None
    return isinstance(annotations, list) and any(
        isinstance(item, dict) and "image_id" in item and "caption" in item for item in annotations
    )


def as_records(content: Any, reading: Reading) -> list[tuple[Place, Any]]:
    """Each annotation with its image's keys, where a choice among keys or paths has to be made."""
    annotations = content.get("annotations") if isinstance(content, dict) else None
    if not isinstance(annotations, list) or not all(
        isinstance(item, dict) and "image_id" in item for item in annotations
    ):
        return []
    asked = {re.split(r"[.\[]", name)[0] for name in reading.settings.caption_column_names}
    if not any(
        needs_a_path(item.get("caption")) or item.keys() & asked - {"caption"}
        for item in annotations
    ):
        return []
    listed = content.get("images") if isinstance(content.get("images"), list) else []
    images = {cell_text(image.get("id")): image for image in listed if isinstance(image, dict)}
    merged = ({**images.get(cell_text(item["image_id"]), {}), **item} for item in annotations)
    return [
        (f"annotation {number}", {**fields, "file_name": _name(fields)})
        for number, fields in enumerate(merged, 1)
    ]


def contradiction(annotation: dict[str, Any], file_name: object) -> str:
    """What to say if it has a file name of its own, and its image has another."""
    own = annotation.get("file_name")
    if not own or not file_name or _bare(own) == _bare(file_name):
        return ""
    return (
        f"Its file_name is {shown(own)}, but its image_id is that of {shown(file_name)}. Mend one "
        "of them, or remove the file_name."
    )


def _bare(name: object) -> str:
    return stem(comparable(cell_text(name)))


def _name(fields: dict[str, Any]) -> str:
    names = (fields.get(key) for key in ("file_name", "filename", "coco_url"))
    return cell_text(next(filter(None, names), fields["image_id"]))


def read(name: str, content: dict[str, Any], reading: Reading) -> CaptionFile:
    file = CaptionFile(name, "coco-json")
    images = _images_by_id(file, content.get("images") or [])
    split_key, group_key = reading.settings.split_column or "split", reading.settings.group_column
    asked = reading.settings.label_columns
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
        if message := contradiction(annotation, images.get(image_id, {}).get("file_name")):
            file.error(place, message)
        file.entries.append(
            Entry(
                _name(fields),
                file.captions_in(annotation["caption"], place, rejected),
                place,
                file.split_in(fields.get(split_key), place) if reading.wants_splits else "",
                cell_text(fields.get(group_key)),
                labels=labels_in(
                    (key, value)
                    for key, value in fields.items()
                    if key in asked or key not in (*_OF_THE_FORMAT, split_key, group_key)
                ),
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
