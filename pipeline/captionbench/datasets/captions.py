"""One split's raw captions, in COCO's layout, so that other tools take them as references."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from captionbench.storage import StoredFormat

CAPTIONS = StoredFormat("captions", 1)


def write_captions(path: Path, captions: Mapping[str, Sequence[str]]) -> None:
    pairs = [(image, caption) for image in captions for caption in captions[image]]
    annotations = [
        {"id": number, "image_id": image, "caption": caption}
        for number, (image, caption) in enumerate(pairs)
    ]
    images = [{"id": image, "file_name": image} for image in captions]
    CAPTIONS.write_json(path, {"info": {}, "images": images, "annotations": annotations})


def read_captions(path: Path) -> dict[str, list[str]]:
    captions = defaultdict(list)
    for annotation in CAPTIONS.read_json(path)["annotations"]:
        captions[annotation["image_id"]].append(annotation["caption"])
    return dict(captions)
