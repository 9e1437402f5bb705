"""COCO caption JSON, of 2014 and 2017, which VizWiz and others use too."""

import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from captionbench.datasets.names import comparable, stem
from captionbench.datasets.problems import Place, refusal, shown
from captionbench.datasets.readers.entries import (
    REJECTION_FLAGS,
    CaptionFile,
    ImageMention,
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


class Annotation(NamedTuple):
    """`fields` are its image's, and over them its own."""

    place: str
    fields: dict[str, Any]
    is_rejected: bool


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


def _bare(name: object) -> str:
    return stem(comparable(cell_text(name)))


def _name(fields: dict[str, Any]) -> str:
    names = (fields.get(key) for key in ("file_name", "filename", "coco_url"))
    return cell_text(next(filter(None, names), fields["image_id"]))


def read(name: str, content: dict[str, Any], reading: Reading) -> CaptionFile:
    file = CaptionFile(name, "coco-json")
    images = images_by_id(file, content)
    split_key, group_key = reading.settings.split_column or "split", reading.settings.group_column
    asked = reading.settings.label_columns
    for place, fields, rejected in annotations_in(file, content, images):
        if images and (image_id := cell_text(fields["image_id"])) not in images:
            file.error(place, f'No entry of "images" has the id {shown(image_id)}. Add one.')
            continue
        file.entries.append(
            ImageMention(
                _name(fields),
                file.captions_in(fields["caption"], place, rejected),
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


def annotations_in(
    file: CaptionFile, content: dict[str, Any], images: dict[str, dict[str, Any]]
) -> Iterator[Annotation]:
    for number, annotation in enumerate(content["annotations"], 1):
        place = f"annotation {number}"
        if not isinstance(annotation, dict) or not annotation.keys() >= {"image_id", "caption"}:
            file.error(place, 'It needs both "image_id" and "caption". Mend or remove it.')
            continue
        image = images.get(cell_text(annotation["image_id"]), {})
        own, listed = annotation.get("file_name"), image.get("file_name")
        if own and listed and _bare(own) != _bare(listed):
            file.error(
                place,
                f"Its file_name is {shown(own)}, but its image_id is that of {shown(listed)}. Mend "
                "one of them, or remove the file_name.",
            )
        rejected = any(is_set(annotation.get(flag)) for flag in REJECTION_FLAGS)
        yield Annotation(place, {**image, **annotation}, rejected)


def images_by_id(file: CaptionFile, content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    images = content.get("images") or []
    if not isinstance(images, list) or not all(
        isinstance(image, dict) and isinstance(image.get("id", []), Hashable) for image in images
    ):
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
