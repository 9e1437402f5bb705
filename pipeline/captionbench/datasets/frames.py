"""A DataFrame or a Hugging Face data set as a data folder: its photos, and JSON Lines."""

import hashlib
import io
import os
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from PIL.ImageOps import exif_transpose

from captionbench.core.errors import UserError, did_you_mean, some_of
from captionbench.core.storage import folder_replaced_when_whole, link_or_copy
from captionbench.datasets.names import file_name, has_photo_suffix
from captionbench.datasets.photos import bands_of, is_raster, open_photo
from captionbench.datasets.readers.nested import only
from captionbench.datasets.shards import records_in

_ROWS_AT_ONCE = 32


def write_frame(source: Any, column: str, base: Path, folder: Path) -> str:
    """Returns the name of the photos' column. Relative paths in it start from `base`."""
    parts, noun = _parts(source), type(source).__name__
    if (first := next(parts, None)) is None:
        raise UserError(f"The {noun} has no rows. Give photos and captions.")
    column = _photo_column(first, column, noun)
    with folder_replaced_when_whole(folder) as new:
        frame = pd.concat(_stored(part, column, base, new, noun) for part in chain([first], parts))
        paths = {photo for photo in frame[column] if isinstance(photo, Path)}
        _check_paths(paths, folder, noun)
        top = os.path.commonpath([path.parent for path in paths] or [base])
        names = {path: path.relative_to(top).as_posix() for path in paths}
        for path, name in sorted(names.items()):
            if path.is_file() and not (link := new / name).exists():
                _link(path, link)
        rows = frame.assign(**{column: [names.get(photo, photo) for photo in frame[column]]})
        rows.to_json(new / "captions.jsonl", orient="records", lines=True, default_handler=str)
    return column


def _check_paths(paths: Collection[Path], folder: Path, noun: str) -> None:
    if paths and not any(path.is_file() for path in paths):
        raise UserError(
            f"None of the {noun}'s photos exists, such as {min(paths)}. Give whole paths, or their "
            "folder as data={'dir': FOLDER}."
        )
    replaced = folder.resolve()
    for path in sorted(paths):
        # A link may lie in the folder, or lead into it.
        if any(place.resolve().is_relative_to(replaced) for place in (path, path.parent)):
            raise UserError(
                f"The {noun}'s photo {path} is in {folder}, which this run would replace. Move "
                "the photos out of it, or choose another `out`."
            )


def _parts(source: Any) -> Iterator[pd.DataFrame]:
    """A data set comes a few rows at a time, with its photos as they are stored."""
    if isinstance(source, pd.DataFrame):
        if len(source):
            yield source.rename(columns=str)
    elif isinstance(source, Mapping) and source:  # of splits, as a DatasetDict is
        for split, own in source.items():
            yield from (p if "split" in p else p.assign(split=str(split)) for p in _parts(own))
    elif hasattr(source, "with_format") and hasattr(source, "iter"):
        for number, table in enumerate(source.with_format("arrow").iter(_ROWS_AT_ONCE)):
            start = number * _ROWS_AT_ONCE
            yield pd.DataFrame(records_in(table), range(start, start + len(table)))
    else:
        raise UserError(
            f"The data is a {type(source).__name__}. Give a folder, a DataFrame or a Hugging Face "
            "Dataset."
        )


def _photo_column(frame: pd.DataFrame, wanted: str, noun: str) -> str:
    if wanted != "auto":
        if wanted not in frame:
            raise UserError(
                f"data.image_column is '{wanted}', which the {noun} lacks. "
                + did_you_mean(wanted, frame)
            )
        return wanted
    photos = {name: list(map(_photo_in, islice(cells, 20))) for name, cells in frame.items()}
    found = [n for n, own in photos.items() if 2 * sum(p is not None for p in own) > len(own)]
    # A column of file names often stands beside the photos themselves.
    found = [n for n in found if not any(isinstance(p, Path) for p in photos[n])] or found
    if len(found) != 1:
        raise UserError(
            f"The {noun} has {f'photos in {some_of(found)}' if found else 'no column of photos'}"
            ". It needs one of paths or PIL images. Name it as data={'image_column': NAME}."
        )
    return found[0]


def _photo_in(cell: Any) -> Any:
    """A path, a photo in memory, or None."""
    if isinstance(cell := only(cell), dict):  # Hugging Face's Image
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, str | os.PathLike):
        return Path(cell) if has_photo_suffix(os.fspath(cell)) else None
    return cell if isinstance(cell, Image.Image | bytes) or getattr(cell, "ndim", 0) > 1 else None


def _stored(part: pd.DataFrame, column: str, base: Path, folder: Path, noun: str) -> pd.DataFrame:
    """With each photo as its whole path, or as the name that it is saved under."""
    photos = list(map(_photo_in, part[column]))
    if blank := [row for row, photo in zip(part.index, photos, strict=True) if photo is None]:
        raise UserError(f"The {noun} has no photo in '{column}' in rows {some_of(blank)}.")
    pairs = zip(photos, part[column], strict=True)
    in_memory = {id(photo): (photo, cell) for photo, cell in pairs if not isinstance(photo, Path)}
    saved = {key: _save(photo, _name_in(cell), folder) for key, (photo, cell) in in_memory.items()}
    # Not resolved, since a link's own name and folder may say which split it is in.
    cells = [saved.get(id(p)) or Path(os.path.normpath(base / p.expanduser())) for p in photos]
    heavy = [
        name for name, own in part.items() if name != column and any(map(_is_binary, own.iloc[:1]))
    ]
    return part.drop(columns=heavy).assign(**{column: pd.Series(cells, part.index, object)})


def _is_binary(cell: Any) -> bool:
    return not isinstance(_photo_in(cell), Path | None)


def _link(path: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        link.symlink_to(path)
    except OSError:  # as on Windows, without the right to make them
        link_or_copy(path, link)


def _name_in(cell: Any) -> str:
    """The file name that Hugging Face keeps beside a photo, if it is a plain one."""
    path = only(cell).get("path") if isinstance(only(cell), dict) else None
    name = file_name(str(path or "").replace("\\", "/"))
    return name if has_photo_suffix(name) and re.fullmatch(r"\w[\w .()+-]{,150}", name) else ""


def _is_deep(photo: Any) -> bool:
    if isinstance(photo, Image.Image):
        return is_raster(photo)
    return isinstance(photo, np.ndarray) and photo.dtype in (np.uint16, np.int16)


def _as_tiff(photo: Image.Image | np.ndarray) -> bytes:
    import tifffile

    bands = bands_of(np.asarray(exif_transpose(photo)) if isinstance(photo, Image.Image) else photo)
    is_grey, encoded = bands.shape[2] == 1, io.BytesIO()
    values, kind = (bands[..., 0], "minisblack") if is_grey else (bands, "rgb")
    tifffile.imwrite(encoded, values, photometric=kind, metadata=None)
    return encoded.getvalue()


def _save(photo: Any, name: str, folder: Path) -> str:
    """Without a name of its own, it is named by its content, so that its rows come together."""
    if isinstance(photo, bytes):  # Whatever its format: a photo is read by its content.
        suffix = ".png" if photo.startswith(b"\x89PNG") else ".jpg"
    elif _is_deep(photo):  # With its values as they are, for the data set's scale.
        photo, suffix = _as_tiff(photo), ".tif"
    else:
        open_photo(photo).save(encoded := io.BytesIO(), "PNG", compress_level=1)
        photo, suffix = encoded.getvalue(), ".png"
    if not name or ((folder / name).exists() and (folder / name).read_bytes() != photo):
        name = hashlib.sha256(photo).hexdigest()[:16] + suffix
    (folder / name).write_bytes(photo)
    return name
