"""The readers of caption files, in the order that they are tried: plug-ins first."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from captionbench.core.errors import UserError
from captionbench.core.registry import Registration, Registry

Reader = TypeVar("Reader", bound=Callable[[Path], Iterable[Mapping[str, Any]] | None])
# Each takes a path, its name for messages and a `Reading`. It returns a `CaptionFile`, None for a
# file of its format that has no captions, or NotImplemented for one of another format.
READERS = Registry("reader")
READERS.update(
    parquet=Registration("captionbench.datasets.readers.packed:read_columnar"),
    webdataset=Registration("captionbench.datasets.readers.packed:read_webdataset"),
    xlsx=Registration("captionbench.datasets.readers.workbook:read_workbook"),
    json=Registration("captionbench.datasets.readers.detection:read_json"),
    xml=Registration("captionbench.datasets.readers.detection:read_xml"),
    flickr=Registration("captionbench.datasets.readers.detection:read_token_file"),
    csv=Registration("captionbench.datasets.readers.detection:read_delimited"),
)


def register_reader(name: str, suffixes: str | Sequence[str]) -> Callable[[Reader], Reader]:
    """Have files with these suffixes read by a function that takes a path.

    It gives records such as {"image": "dog.jpg", "caption": "A dog."}, whose keys are read as a
    table's columns. For a file that is not of its format, it gives none.
    """
    listed = [suffixes] if isinstance(suffixes, str) else suffixes
    endings = tuple(f".{suffix.lower().removeprefix('.')}" for suffix in listed)
    add = READERS.register(name)

    def adapt(function: Reader) -> Reader:
        @functools.wraps(function)
        def read(path: Path, shown: str, reading: Any) -> Any:
            from captionbench.datasets.readers.tabular import read_records

            if not path.name.lower().endswith(endings):
                return NotImplemented
            try:
                records = [(f"record {n}", dict(r)) for n, r in enumerate(function(path) or (), 1)]
            except Exception as error:  # whatever the user's code raises
                raise UserError(
                    f"The reader '{name}' failed on {path} ({type(error).__name__}: {error}). "
                    "Mend the file or the reader, which returns None for files of other kinds."
                ) from error
            return read_records(shown, name, records, reading) if records else NotImplemented

        read.suffixes = endings  # type: ignore[attr-defined]
        add(read)
        return function

    return adapt


def readers() -> list[Any]:
    return [entry.load() for entry in sorted(READERS.values(), key=lambda one: not one.plugin)]


def plugin_suffixes() -> tuple[str, ...]:
    return tuple(end for entry in READERS.plugins().values() for end in entry.target.suffixes)
