"""A reader of one's own, for captions in XML. List this file under `plugins` in params.yaml.

<photos>
  <photo file="dog.jpg" split="train">
    <caption>A dog runs.</caption>
    <caption>A brown dog on grass.</caption>
  </photo>
</photos>
"""

from pathlib import Path
from xml.etree import ElementTree

import captionbench as cb


@cb.register_reader("photo_xml", suffixes=".xml")
def read(path: Path) -> list[dict[str, str | None]] | None:
    root = ElementTree.parse(path).getroot()
    if root.tag != "photos":
        return None  # XML of another kind
    return [
        {"image": photo.get("file"), "caption": caption.text, "split": photo.get("split")}
        for photo in root.iter("photo")
        for caption in photo.iter("caption")
    ]
