"""Tell a file's format from its content, and read it."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from captionbench.datasets.json_files import (
    is_json_lines,
    looks_like_json,
    parse_json,
    parse_json_lines,
)
from captionbench.datasets.names import JSON_LINES_SUFFIXES, has_photo_suffix, split_called
from captionbench.datasets.problems import Place, Problem, shown
from captionbench.datasets.readers import coco, flickr, karpathy, xml_files
from captionbench.datasets.readers.delimited import ROWS_TO_JUDGE_BY, find_delimiter, rows_of
from captionbench.datasets.readers.entries import CaptionFile, NoCaptions, Reading
from captionbench.datasets.readers.nested import is_chat
from captionbench.datasets.readers.photo_cells import names_photos
from captionbench.datasets.readers.registry import readers
from captionbench.datasets.readers.tabular import find_header, read_records, read_rows
from captionbench.datasets.text_files import peek, read_text

KNOWN_FORMATS = (
    "CSV, TSV, xlsx, Parquet or Arrow with an image and a caption column, JSON Lines, XML, COCO or "
    "Karpathy JSON, WebDataset tars, or Flickr's lines of IMAGE#N, a tab and a caption"
)
_LARGE_JSON_BYTES = 1 << 22


def read_file(path: Path, name: str, reading: Reading) -> CaptionFile | None:
    """None for a file that is in no known format. Messages call it `name`."""
    found = (read(path, name, reading) for read in readers())
    return next((file for file in found if file is not NotImplemented), None)


def read_json(path: Path, name: str, reading: Reading) -> CaptionFile | None:
    if not looks_like_json(head := peek(path)):
        first, _, rest = head.lstrip().partition("\n")
        if "json" in path.suffix.lower() and looks_like_json(rest):
            message = f"{shown(first.strip())} stands before the JSON, and is none. Delete it."
            raise NoCaptions([Problem(name, None, message)])
        return NotImplemented
    if _is_for_detectors(path):
        return None
    return _from_text(path, name, lambda text: _read_json(name, text, reading))


def read_xml(path: Path, name: str, reading: Reading) -> CaptionFile | None:
    if path.suffix.lower() != xml_files.SUFFIX:
        return NotImplemented
    content = xml_files.parse_xml(path, name)
    # The records are the elements that repeat, which may stand within a further one.
    while isinstance(content, dict) and content:
        content = max(content.values(), key=lambda part: len(str(part)))
    return read_records(name, "xml", _records(content), reading)


def read_token_file(path: Path, name: str, reading: Reading) -> CaptionFile | None:
    if not flickr.is_token_file(peek(path)):
        return NotImplemented
    return _from_text(path, name, lambda text: flickr.read(name, text))


def read_delimited(path: Path, name: str, reading: Reading) -> CaptionFile | None:
    head = peek(path)
    delimiter = find_delimiter(head, reading)
    if not find_header(list(islice(rows_of(head, delimiter), ROWS_TO_JUDGE_BY)), reading):
        return NotImplemented
    kind = "tsv" if delimiter == "\t" else "csv"

    def parse(text: str) -> CaptionFile | None:
        return read_rows(name, kind, list(rows_of(text, delimiter)), reading, delimiter)

    return _from_text(path, name, parse)


def _from_text(
    path: Path, name: str, parse: Callable[[str], CaptionFile | None]
) -> CaptionFile | None:
    warnings: list[Problem] = []
    if file := parse(read_text(path, name, warnings)):
        file.problems[:0] = warnings
    return file


def _read_json(name: str, text: str, reading: Reading) -> CaptionFile | None:
    named_so = name.lower().endswith(JSON_LINES_SUFFIXES) and text.lstrip().startswith("{")
    if named_so or is_json_lines(text):
        return read_records(name, "json-lines", parse_json_lines(text, name), reading)
    content = parse_json(text, name)
    if karpathy.is_karpathy(content):
        return karpathy.read(name, content, reading)
    if records := coco.as_records(content, reading):
        own = replace(reading.settings, image_column="file_name")
        return read_records(name, "coco-json", records, replace(reading, settings=own))
    if coco.is_coco(content):
        return coco.read(name, content, reading)
    return read_records(name, "json", _records(content), reading)


def _records(content: Any) -> list[tuple[Place, Any]]:
    """A list of them, which may stand under one key or under one for each split; or a mapping."""
    if isinstance(content, dict):
        if 2 * sum(map(has_photo_suffix, content)) > len(content):
            return [(shown(key), _record(key, value)) for key, value in content.items()]
        lists = {key: value for key, value in content.items() if isinstance(value, list) and value}
        splits = list(map(split_called, lists))
        if lists and (all(splits) or ("train" in splits and len(set(splits) - {None}) > 1)):
            return [
                (
                    f"{key} record {number}",
                    {"split": key, **(item if type(item) is dict else {"image": item})},
                )
                for key, items in lists.items()
                for number, item in enumerate(items, 1)
            ]
        # One photo's record may have a list too, of its regions or of a chat's turns.
        is_record = any(
            is_chat(v) or (isinstance(v, str) and names_photos(v)) for v in content.values()
        )
        content = next(iter(lists.values())) if len(lists) == 1 and not is_record else []
    records = content if isinstance(content, list) else []
    return [(f"record {number}", record) for number, record in enumerate(records, 1)]


def _record(image: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {**value, "image": image}
    is_split = isinstance(value, str) and " " not in value and split_called(value)
    return {"image": image, "split" if is_split else "caption": value}


def _is_for_detectors(path: Path) -> bool:
    """COCO's `instances_train2017.json` lies beside its captions, and would take 3 GB to parse."""
    if path.stat().st_size < _LARGE_JSON_BYTES:
        return False
    with path.open("rb") as stream:
        for block in islice(iter(lambda: stream.read(1 << 20), b""), 200):
            if re.search(rb'"(?:caption|sentences|text)', block):
                return False
            if b'"category_id"' in block and b'"bbox"' in block:
                return True
    return False
