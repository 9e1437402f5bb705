"""Files that hold many photos: Parquet, Arrow and tar, read as a stream, and base64 in text."""

import base64
import hashlib
import json
import re
import tarfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.core.disk import size_text
from captionbench.core.errors import UserError
from captionbench.datasets.limits import IMAGE_BYTES
from captionbench.datasets.names import SHARD_SUFFIXES, TAR_SUFFIXES, file_name, split_called
from captionbench.datasets.problems import refusal
from captionbench.datasets.text_files import read_text

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 32
# A data: address, or the bare base64 of a JPEG or a PNG.
_SPELT_OUT = re.compile(
    r"(?:data:[\w/.+-]{1,40};base64,|(?=/9j/|iVBORw0KGgo))([A-Za-z0-9+/]{60,})", re.ASCII
)
_IN_TEXT = "base64"


@dataclass
class Held:
    """A photo in a shard. `key` says where: a tar's member, or a column and a row from 1."""

    name: str
    key: str
    digest: str

    @classmethod
    def of(cls, name: str, key: str, content: bytes) -> "Held":
        digest = hashlib.sha256(content).hexdigest()[:16]
        return cls(name or digest, key, digest)

    @classmethod
    def in_text(cls, cell: str) -> "Held":
        """Its key is its digest, by which it is found again whatever the file's format."""
        digest = cls.of("", "", next(_spelt_out_in(cell))).digest
        return cls(digest, f"{_IN_TEXT}/{digest}", digest)

    def __str__(self) -> str:
        return self.name


def is_spelt_out(cell: str) -> bool:
    return bool(_SPELT_OUT.match(cell, 0, 200))


def spells_out_photos(text: str) -> bool:
    return bool(_SPELT_OUT.search(text.replace("\\/", "/")))


def _spelt_out_in(text: str) -> Iterator[bytes]:
    for found in _SPELT_OUT.finditer(text):
        digits = found[1][:-1] if len(found[1]) % 4 == 1 else found[1]  # One was cut short.
        yield base64.b64decode(digits + "==")


def shard_of(root: Path, path: str) -> tuple[str, str] | None:
    """The shard and the key in an image's path, such as `train.parquet/image/17`."""
    parts = path.split("/")
    for end, part in enumerate(parts[:-1], 1):
        if part.lower().endswith(SHARD_SUFFIXES) or parts[end:-1] == [_IN_TEXT]:
            shard = "/".join(parts[:end])
            if not (root / shard).is_dir():
                return shard, "/".join(parts[end:])
    return None


def photos_in(root: Path, shard: str, keys: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """Each of these keys with its photo, in the shard's order."""
    if shard.lower().endswith(TAR_SUFFIXES):
        yield from members_of(root / shard, shard, keys.__contains__)
        return
    if not shard.lower().endswith(SHARD_SUFFIXES):
        text = read_text(root / shard, shard).replace("\\/", "/")  # as JSON may write it
        photos = {f"{_IN_TEXT}/{Held.of('', '', p).digest}": p for p in _spelt_out_in(text)}
        yield from ((key, photo) for key, photo in photos.items() if key in keys)
        return
    found: list[tuple[str, bytes]] = []
    for _ in rows_of(root / shard, shard, lambda name, key, photo: found.append((key, photo))):
        yield from ((key, photo) for key, photo in found if key in keys)
        found.clear()


def members_of(path: Path, name: str, wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    """A tar's plain files. Their names are only ever keys, and never where anything is written."""
    with _read_as("a tar archive", name), tarfile.open(path) as archive:
        for member in archive:
            key = "/".join(part for part in member.name.split("/") if part not in ("", ".", ".."))
            if member.isfile() and wanted(key) and (stream := archive.extractfile(member)):
                if member.size > IMAGE_BYTES:
                    raise refusal(name, key, f"It has over {size_text(IMAGE_BYTES)}. Remove it.")
                yield key, stream.read()
        # Python takes an archive that was cut between two members for a whole one.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it has no end mark")


def rows_of(
    path: Path, name: str, on_photo: Callable[[str, str, bytes], object]
) -> Iterator[dict[str, Any]]:
    """A table's rows. `on_photo` gets a photo's name, key and bytes, and gives its cell."""

    def cell(value: Any, key: str) -> Any:
        if isinstance(value, bytes):
            return on_photo("", key, value)
        if isinstance(value, str) and is_spelt_out(value):
            return on_photo("", key, next(_spelt_out_in(value)))
        if isinstance(value, dict) and value.keys() == {"bytes", "path"}:  # Hugging Face's Image
            if not value["bytes"]:
                return value["path"]
            return on_photo(
                file_name((value["path"] or "").replace("\\", "/")), key, value["bytes"]
            )
        if isinstance(value, dict):
            return {part: cell(inner, f"{key}/{part}") for part, inner in value.items()}
        if isinstance(value, list):
            return [cell(inner, f"{key}/{number}") for number, inner in enumerate(value)]
        return value

    with _read_as("Parquet or Arrow", name):
        rows = (row for batch in _batches(path) for row in records_in(batch))
        for number, row in enumerate(rows, 1):
            yield {column: cell(value, f"{column}/{number}") for column, value in row.items()}


def records_in(table: "pa.RecordBatch | pa.Table") -> list[dict[str, Any]]:
    """Hugging Face numbers the values of a `ClassLabel`. Those that are splits get their names."""
    records = table.to_pylist(maps_as_pydicts="lossy")
    about = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for column, kind in (about.get("info", {}).get("features") or {}).items():
        names = kind.get("names") if isinstance(kind, dict) else None
        if (
            column in table.schema.names
            and isinstance(names, list)
            and any(map(split_called, names))
        ):
            for record in records:
                record[column] = dict(enumerate(names)).get(record[column])
    return records


def _batches(path: Path) -> Iterator["pa.RecordBatch"]:
    import pyarrow as pa

    with path.open("rb") as stream:
        if (magic := stream.read(6)).startswith(b"PAR1"):
            import pyarrow.parquet as pq

            table = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            columns = _readable(table.schema_arrow)
            yield from table.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False)
            return
    with pa.memory_map(str(path)) as mapped:
        if magic == b"ARROW1":
            file = pa.ipc.open_file(mapped)
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = pa.ipc.open_stream(mapped)
        for batch in batches:
            narrow = batch.select(_readable(batch.schema))
            starts = range(0, len(batch), _ROWS_AT_ONCE)
            yield from (narrow.slice(start, _ROWS_AT_ONCE) for start in starts)


def _readable(schema: "pa.Schema") -> list[str]:
    """Without embeddings, which are no text, and would fill the memory as Python's floats."""
    import pyarrow as pa

    def is_vector(kind: "pa.DataType") -> bool:
        inner = getattr(kind, "value_type", None)
        return inner is not None and (pa.types.is_floating(inner) or is_vector(inner))

    return [field.name for field in schema if not is_vector(field.type)]


@contextmanager
def _read_as(kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except (UserError, ImportError):
        raise
    except Exception as error:  # Arrow, tar and the decompressors share no base class.
        cause = str(error).partition("\n")[0].rstrip(".:")
        raise refusal(
            name,
            None,
            f"It cannot be read as {kind} ({cause}). Fetch it again if it was cut short; in a "
            "clone, run `git lfs pull`.",
        ) from error
