"""Reading COCO caption and result files, and pairing their images."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from captionbench.errors import UserError, some_of

_ENTRY = '{"image_id": 1, "caption": "a dog"}'
_REFERENCES_FORM = f'References are COCO caption JSON: {{"annotations": [{_ENTRY}, ...]}}.'
_RESULTS_FORM = f"Results are COCO result JSON: [{_ENTRY}, ...]."
_SWAPPED = "If the files are swapped, give the references first and the results second."


@dataclass(frozen=True)
class ReferenceFile:
    """Ids are held as text, so that 1 and "1" are one image."""

    path: Path
    captions: dict[str, list[str]]
    ids_by_file_name: dict[str, set[str]]

    def image_named(self, name: str) -> str | None:
        """The id of the image that has this id or file name, if it has captions."""
        if name in self.captions:
            return name
        ids = sorted(self.ids_by_file_name.get(name, set()) & self.captions.keys())
        if len(ids) > 1:
            raise UserError(
                f"{self.path}: images {some_of(ids)} share the file name {name}. "
                "Name them by id in the results."
            )
        return ids[0] if ids else None


def read_references(path: Path) -> ReferenceFile:
    content = _read_json(path, _REFERENCES_FORM)
    if isinstance(content, list):
        raise UserError(f"{path} is a list, as results are. {_REFERENCES_FORM} {_SWAPPED}")
    annotations = content.get("annotations") if isinstance(content, dict) else None
    if not isinstance(annotations, list) or not annotations:
        raise UserError(f'{path} has no captions under "annotations". {_REFERENCES_FORM}')

    # In the order of "images", as pycocoevalcap has them: tokens can depend on the order.
    captions: dict[str, list[str]] = {}
    ids_by_file_name = defaultdict(set)
    for image, file_name in _listed_images(path, content.get("images") or []):
        captions[image] = []
        if isinstance(file_name, str):
            ids_by_file_name[file_name].add(image)
    for image, caption in _captions(path, annotations, "annotation", _REFERENCES_FORM):
        captions.setdefault(image, []).append(caption)
    captioned = {image: texts for image, texts in captions.items() if texts}
    return ReferenceFile(path, captioned, dict(ids_by_file_name))


def read_results(path: Path, references: ReferenceFile) -> dict[str, str]:
    """One caption an image, under the id that the references use."""
    content = _read_json(path, _RESULTS_FORM)
    if isinstance(content, dict) and "annotations" in content:
        raise UserError(f'{path} has "annotations", as references do. {_RESULTS_FORM} {_SWAPPED}')
    if not isinstance(content, list) or not content:
        raise UserError(f"{path} holds no list of captions. {_RESULTS_FORM}")

    results, unknown = [], []
    for name, caption in _captions(path, content, "result", _RESULTS_FORM):
        if (image := references.image_named(name)) is None:
            unknown.append(name)
        else:
            results.append((image, caption))
    if unknown:
        raise UserError(
            f"{path}: no reference in {references.path} for {len(unknown)} of {len(content)} "
            f"results: {some_of(unknown)}. Remove them, or use the references' ids (such as "
            f"{next(iter(references.captions))}) or file names."
        )
    counts = Counter(image for image, _ in results)
    if repeated := [image for image, count in counts.items() if count > 1]:
        raise UserError(
            f"{path}: more than one result for these images: {some_of(repeated)}. "
            "Keep one caption an image."
        )
    return dict(results)


def _read_json(path: Path, form: str) -> Any:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    try:
        return json.loads(data)  # Given bytes, it detects UTF-16 and a byte order mark.
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8. {form}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). {form}") from None


def _listed_images(path: Path, images: object) -> list[tuple[str, object]]:
    if not isinstance(images, list) or not all(isinstance(i, dict) and "id" in i for i in images):
        raise UserError(
            f'{path}: "images" must be a list of {{"id": 1, "file_name": "dog.jpg"}}. '
            "Mend it or leave it out."
        )
    return [
        (_id_as_text(image["id"], f"{path}: image {number}"), image.get("file_name"))
        for number, image in enumerate(images, start=1)
    ]


def _captions(path: Path, entries: list[Any], noun: str, form: str) -> list[tuple[str, str]]:
    captions = []
    for number, entry in enumerate(entries, start=1):
        where = f"{path}: {noun} {number}"
        for field in ("image_id", "caption"):
            if not isinstance(entry, dict) or field not in entry:
                raise UserError(f'{where} has no "{field}". {form}')
        image, caption = _id_as_text(entry["image_id"], where), entry["caption"]
        if not isinstance(caption, str):
            raise UserError(
                f"{where} (image {image}) has the caption {_shown(caption)}, which is not text. "
                "Give it one string, or remove the entry."
            )
        captions.append((image, caption))
    return captions


def _id_as_text(value: object, where: str) -> str:
    if isinstance(value, float) and value.is_integer():  # As pandas writes ids.
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise UserError(f"{where} has the id {_shown(value)}. Use a string or an integer.")
    return str(value)


def _shown(value: object) -> str:
    text = json.dumps(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
