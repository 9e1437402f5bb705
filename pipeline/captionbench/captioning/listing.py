"""`ensemble.json`: the models of an ensemble and their weights, for captioning new photos."""

import os
from collections.abc import Mapping
from pathlib import Path

from captionbench.captioning.members import IN_A_CLONE
from captionbench.core.errors import UserError
from captionbench.core.storage import StoredFormat, file_digest

LISTING, LISTING_FILE = StoredFormat("ensemble", 1), "ensemble.json"


def write_listing(path: Path, weights: Mapping[Path, float]) -> None:
    """`weights` is by model file. Their paths are stored from this file's folder."""
    members = [
        {
            "model": Path(os.path.relpath(file, path.parent)).as_posix(),
            "sha256": file_digest(file),
            "weight": weight,
        }
        for file, weight in weights.items()
    ]
    LISTING.write_json(path, {"members": members})


def read_listing(path: Path) -> dict[Path, float]:
    try:
        members = LISTING.read_json(path)["members"]
        listed = [(path.parent / m["model"], m["sha256"], float(m["weight"])) for m in members]
    except (KeyError, TypeError, ValueError) as error:
        raise LISTING.unreadable(path, repr(error)) from error
    for file, digest, _ in listed:
        if not file.is_file() or file_digest(file) != digest:
            raise UserError(
                f"{path} lists {file}, which {'has changed' if file.is_file() else 'is missing'}. "
                f"Run `dvc repro` in its project, or copy its models along with it. {IN_A_CLONE}"
            )
    return {file: weight for file, _, weight in listed}
