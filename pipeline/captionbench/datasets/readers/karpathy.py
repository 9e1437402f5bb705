"""Karpathy's `dataset_*.json`: each image with its split and its sentences."""

from typing import Any

from captionbench.datasets.readers.entries import (
    CaptionFile,
    ImageMention,
    Reading,
    cell_text,
    labels_in,
)


def is_karpathy(content: Any) -> bool:
    images = content.get("images") if isinstance(content, dict) else None
    return isinstance(images, list) and any(
        isinstance(image, dict) and "sentences" in image for image in images
    )


def read(name: str, content: dict[str, Any], reading: Reading) -> CaptionFile:
    file = CaptionFile(name, "karpathy-json")
    split_key, group_key = reading.settings.split_column or "split", reading.settings.group_column
    unlabelled = {"filename", "file_name", "filepath", "imgid", "cocoid", split_key, group_key}
    unlabelled -= {*reading.settings.label_columns}
    for number, image in enumerate(content["images"], 1):
        place = f"image {number}"
        fields = image if isinstance(image, dict) else {}
        image_name = cell_text(fields.get("filename") or fields.get("file_name"))
        if not image_name or not isinstance(fields.get("sentences"), list):
            file.error(place, 'It needs "filename" and a list of "sentences". Mend or remove it.')
            continue
        file.entries.append(
            ImageMention(
                image_name,
                file.captions_in(list(map(_sentence, fields["sentences"])), place),
                place,
                file.split_in(fields.get(split_key), place) if reading.wants_splits else "",
                cell_text(fields.get(group_key)),
                cell_text(fields.get("filepath")),
                labels=labels_in(pair for pair in fields.items() if pair[0] not in unlabelled),
            )
        )
    return file


def _sentence(sentence: Any) -> Any:
    """Some copies have only the tokens."""
    tokens = sentence.get("tokens") if isinstance(sentence, dict) else None
    if isinstance(tokens, list) and "raw" not in sentence:
        return " ".join(map(cell_text, tokens))
    return sentence
