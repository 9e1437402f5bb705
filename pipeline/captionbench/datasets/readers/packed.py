"""Captions in shards: Hugging Face's Parquet and Arrow tables, and WebDataset's tars."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from captionbench.datasets.folder import is_clutter
from captionbench.datasets.json_files import parse_json
from captionbench.datasets.names import PHOTO_SUFFIXES, TAR_SUFFIXES, file_name
from captionbench.datasets.problems import Place, Problem, refusal
from captionbench.datasets.readers import sidecars
from captionbench.datasets.readers.entries import CaptionFile, Reading
from captionbench.datasets.readers.tabular import read_records
from captionbench.datasets.readers.text_lines import CaptionLines, asked_in
from captionbench.datasets.shards import Held, members_of, rows_of
from captionbench.datasets.text_files import decoded


def read_columnar(path: Path, name: str, reading: Reading) -> CaptionFile | None:
    if (kind := path.suffix.lower()[1:]) not in ("parquet", "arrow"):
        return NotImplemented
    photos: list[Held] = []

    def held(photo_name: str, key: str, content: bytes) -> Held:
        photos.append(Held.of(photo_name, key, content))
        return photos[-1]

    rows = [(f"row {n}", row) for n, row in enumerate(rows_of(path, name, held), 1)]
    # Some tools call every photo image.png.
    digests = defaultdict(set)
    for photo in photos:
        digests[photo.name].add(photo.digest)
    for photo in photos:
        photo.name = photo.name if len(digests[photo.name]) == 1 else photo.digest
    return read_records(name, kind, rows, reading)


def read_webdataset(path: Path, name: str, reading: Reading) -> CaptionFile | None:
    """A sample is the members whose names agree up to the first dot."""
    if not path.name.lower().endswith(TAR_SUFFIXES):
        return NotImplemented
    samples: dict[str, dict[str, Any]] = defaultdict(dict)
    problems: list[Problem] = []
    texts: dict[str, str] = {}
    for member, content in members_of(path, name, _is_read):
        sample, column = _sample_and_column(member)
        value: Any
        if member.lower().endswith(PHOTO_SUFFIXES):
            column, value = column if "." in column else "image", Held.of(member, member, content)
        else:
            text = decoded(content, f"{name}/{member}", problems)
            if member.lower().endswith(".json"):
                value = parse_json(text, f"{name}/{member}")
            else:
                value = texts[member] = text
        if samples[sample].setdefault(column, value) is not value:
            raise refusal(name, member, f"Another member is this sample's {column}. Rename one.")
    lines = CaptionLines(texts.values(), asked_in(reading.settings))
    for member, text in texts.items():
        sample, column = _sample_and_column(member)
        own = [line for _, line in lines.of(text)]
        samples[sample][column] = own if len(own) > 1 else "".join(own)
        if doubt := lines.doubt(text):
            problems.append(Problem(name, f"{member}, line {doubt[0]}", doubt[1]))
    described = (parts.values() for parts in samples.values())
    if not any(len({isinstance(part, Held) for part in parts}) == 2 for parts in described):
        return None  # an archive of some other kind
    records: list[tuple[Place, Any]] = [(key, _record(parts)) for key, parts in samples.items()]
    if file := read_records(name, "webdataset", records, reading):
        file.problems[:0] = problems
    return file


def _is_read(member: str) -> bool:
    known = member.lower().endswith((*PHOTO_SUFFIXES, *sidecars.SUFFIXES, ".json"))
    return known and not any(map(is_clutter, member.split("/")))


def _sample_and_column(member: str) -> tuple[str, str]:
    column = file_name(member).partition(".")[2]
    return member[: -len(column) - 1], column.lower()


def _record(parts: dict[str, Any]) -> dict[str, Any]:
    """The keys of a sample's JSON are columns beside its other members."""
    own = sidecars.as_record(parts.pop("json", {}))
    return parts | {f"json.{key}" if key in parts else key: value for key, value in own.items()}
