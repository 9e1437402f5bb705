"""XML as the records that JSON would give: attributes and inner elements are an element's keys."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from captionbench.datasets.limits import JSON_DEPTH
from captionbench.datasets.problems import refusal
from captionbench.datasets.text_files import check_size

SUFFIX = ".xml"


def parse_xml(path: Path, name: str) -> Any:
    check_size(name, path.stat().st_size)
    try:
        return _content(ElementTree.parse(path).getroot(), JSON_DEPTH)
    except (ElementTree.ParseError, RecursionError, LookupError, ValueError) as error:
        raise refusal(name, None, f"It cannot be read as XML ({error}). Mend it.") from None


def _content(element: ElementTree.Element, levels: int) -> Any:
    if not levels:
        raise RecursionError(f"it is nested more than {JSON_DEPTH} levels deep")
    if text := (element.text or "").strip():
        text = "".join(element.itertext()).strip()
        return {**element.attrib, "text": text} if element.attrib else text
    inner = defaultdict(list)
    for child in element:
        # <attribute name="caption">A dog.</attribute> says what <caption>A dog.</caption> does.
        if child.attrib.keys() == {"name"} and (child.text or "").strip():
            inner[child.attrib["name"]].append(child.text)
        else:
            inner[child.tag.rpartition("}")[2]].append(_content(child, levels - 1))
    fields = {key: own[0] if len(own) == 1 else own for key, own in inner.items()}
    return {**element.attrib, **fields} or None
