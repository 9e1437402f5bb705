"""A DataFrame as a data folder: links to its photos, and its rows as JSON Lines."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from captionbench.core.errors import UserError, did_you_mean, some_of
from captionbench.core.storage import file_digest, link_or_copy, remove_folder
from captionbench.datasets.names import has_photo_suffix
from captionbench.datasets.photos import open_photo


def write_frame(frame: Any, column: str, base: Path, folder: Path) -> str:
    """Returns the name of the photos' column. Relative paths in it start from `base`."""
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"The data is a {type(frame).__name__}. Give a folder or a DataFrame.")
    frame = frame.rename(columns=str)
    column = _photo_column(frame, column)
    photos = list(frame[column])
    if blank := [index for index, photo in frame[column].items() if not _is_photo(photo)]:
        raise UserError(f"The DataFrame has no photo in '{column}' in rows {some_of(blank)}.")
    # Not resolved, since a link's own name and folder may say which split it is in.
    paths = {
        photo: Path(os.path.normpath(base / Path(photo).expanduser()))
        for photo in photos
        if isinstance(photo, str | os.PathLike)
    }
    if paths and not any(path.is_file() for path in paths.values()):
        raise UserError(
            f"None of the DataFrame's photos exists, such as {next(iter(paths.values()))}. Give "
            "whole paths, or their folder as data={'dir': FOLDER}."
        )
    remove_folder(folder)
    folder.mkdir(parents=True)
    top = os.path.commonpath([path.parent for path in paths.values()] or [base])
    names: dict[Any, str] = {}
    for photo, path in paths.items():
        names[photo] = path.relative_to(top).as_posix()
        if path.is_file() and not (link := folder / names[photo]).exists():
            _link(path, link)
    saved = {id(photo): photo for photo in photos if not isinstance(photo, str | os.PathLike)}
    names |= {key: _save(photo, folder) for key, photo in saved.items()}
    listed = [names[id(photo) if id(photo) in saved else photo] for photo in photos]
    rows = frame.assign(**{column: listed})
    rows.to_json(folder / "captions.jsonl", orient="records", lines=True, default_handler=str)
    return column


def _photo_column(frame: pd.DataFrame, wanted: str) -> str:
    if wanted != "auto":
        if wanted not in frame:
            raise UserError(
                f"data.image_column is '{wanted}', which the DataFrame lacks. "
                + did_you_mean(wanted, frame)
            )
        return wanted
    found = [name for name, cells in frame.items() if cells.head(20).map(_is_photo).mean() > 0.5]
    if len(found) != 1:
        raise UserError(
            f"The DataFrame has {f'photos in {some_of(found)}' if found else 'no column of photos'}"
            ". It needs one of paths or PIL images. Name it as data={'image_column': NAME}."
        )
    return found[0]


def _is_photo(cell: Any) -> bool:
    if isinstance(cell, str | os.PathLike):
        return has_photo_suffix(os.fspath(cell))
    return isinstance(cell, Image.Image | bytes) or getattr(cell, "ndim", 0) > 1


def _link(path: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        link.symlink_to(path)
    except OSError:  # as on Windows, without the right to make them
        link_or_copy(path, link)


def _save(photo: Any, folder: Path) -> str:
    """Named by its content, so that rows of one photo come together, in any order."""
    open_photo(photo).save(scratch := folder / "photo.png", compress_level=1)
    return scratch.replace(folder / f"{file_digest(scratch)[:16]}.png").name
