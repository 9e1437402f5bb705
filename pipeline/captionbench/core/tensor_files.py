"""Tensors with a description, as one safetensors file in which any damage shows."""

import json
import os
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from captionbench.core.storage import (
    StoredFormat,
    file_digest,
    read_json_if_whole,
    renamed_when_whole,
)

CHECKSUM = "crc32"


def write_tensors(
    path: Path, kind: StoredFormat, description: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    plain, seen = dict[str, Tensor](), set[int]()
    for name, one in tensors.items():
        one = one.detach().cpu().contiguous()
        # safetensors refuses weights that are tied. Copying the others would double their memory.
        place = one.untyped_storage().data_ptr()
        plain[name] = one.clone() if place in seen else one
        seen.add(place)
    stored = json.loads(json.dumps({**kind.header, **description}))
    stored[CHECKSUM] = _checksum(stored, plain)
    with renamed_when_whole(path) as partial:
        partial.touch()
        usual = partial.stat().st_mode
        try:
            # One key, since safetensors writes several in random order, and DVC compares bytes.
            save_file(plain, partial, {"captionbench": json.dumps(stored, sort_keys=True)})
        except SafetensorError as error:
            if not (number := re.search(r"os error (\d+)", str(error))):
                raise
            raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from error
        partial.chmod(usual)  # It lets only the owner read.


def read_tensors(path: Path, kind: StoredFormat) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        with safe_open(path, framework="pt") as file:
            description = json.loads((file.metadata() or {}).get("captionbench", "{}"))
            kind.check(description, path)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if not _is_whole(path, description.pop(CHECKSUM, None), description, tensors):
            raise ValueError("its content has changed since it was written")
    except (OSError, SafetensorError, ValueError) as error:
        with suppress(OSError):  # The store and DVC look again only at a file with a new time.
            os.utime(path)
        raise kind.unreadable(path, error) from error
    return description, tensors


def _is_whole(
    path: Path, checksum: int | None, description: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> bool:
    if checksum is not None:
        return checksum == _checksum(description, tensors)
    # Earlier releases wrote no checksum, but listed the digests of a step's files beside them.
    listed = (read_json_if_whole(path.with_name("step.json")) or {}).get("files", {})
    return path.name not in listed or listed[path.name] == file_digest(path)


def _checksum(description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> int:
    layout = {name: [str(one.dtype), list(one.shape)] for name, one in tensors.items()}
    checksum = zlib.crc32(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
