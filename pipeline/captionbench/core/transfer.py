"""Fetch one file over HTTP, going on from what an earlier try left."""

import time
import urllib.request
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

from captionbench.core.errors import UserError, warn
from captionbench.core.progress import progress_bar
from captionbench.core.storage import file_digest

TIMEOUT_S = 60
PAUSES_S = (1, 3, 10)  # between tries that bring nothing new


def fetch(address: str, path: Path, algorithm: str, checksum: str | None, most_bytes: int) -> None:
    """`path` appears when it is whole, and has the checksum if one is known."""
    partial = path.with_name(f"{path.name}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    pauses, furthest = iter(PAUSES_S), partial.stat().st_size
    while failure := _append(address, partial, most_bytes):
        if (size := partial.stat().st_size) > furthest:
            pauses, furthest = iter(PAUSES_S), size
        elif (pause := next(pauses, None)) is not None and "HTTP Error 4" not in failure:
            time.sleep(pause)
        else:
            raise UserError(
                f"{address} could not be fetched ({failure}). Check the address and the network, "
                "and run this again, which keeps what has arrived. Or save the file yourself as "
                f"{path}."
            )
        warn(f"{path.name}: {failure}. Trying again.")
    if checksum and (found := file_digest(partial, algorithm)) != checksum:
        partial.unlink()
        raise UserError(
            f"{address} arrived damaged, or is another file: its {algorithm.upper()} checksum is "
            f"{found}, not {checksum}. It has been deleted; run this again, or use another source."
        )
    partial.replace(path)


def _append(address: str, partial: Path, most_bytes: int) -> str | None:
    """What went wrong on the network, if anything. The disk's errors are raised."""
    have = partial.stat().st_size
    request = urllib.request.Request(address, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        response = urllib.request.urlopen(request, timeout=TIMEOUT_S)
    except HTTPError as error:
        is_whole = have and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        return None if is_whole else str(error)
    except (OSError, HTTPException) as error:
        return str(error) or type(error).__name__
    # A server that cannot resume sends the whole file.
    if not response.headers.get("Content-Range", "").startswith(f"bytes {have}-"):
        have = 0
    length = response.headers.get("Content-Length", "")
    total = have + int(length) if length.isdecimal() else 0
    label = f"fetch {partial.stem}"
    with response, partial.open("r+b") as file, progress_bar(label, total, "B", have) as bar:
        file.truncate(file.seek(have))
        while file.tell() <= most_bytes:
            try:
                block = response.read1(1 << 20)
            except (OSError, HTTPException) as error:
                return str(error) or type(error).__name__
            if not block:
                return "the connection closed early" if file.tell() < total else None
            bar.update(file.write(block))
    partial.unlink()
    raise UserError(f"{address} is far larger than the file should be. Check the address.")
