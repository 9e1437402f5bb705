"""Content digests of many files, without reading those that have not been touched."""

import json
from collections.abc import Iterable
from pathlib import Path

from captionbench.core.storage import content_digest, file_digest, read_json_if_whole, write_text


def files_digest(root: Path, names: Iterable[str], memo_folder: Path) -> str:
    """It changes with the name or content of any of these files under `root`."""
    names = list(names)
    memo_file = memo_folder / f"digests-{content_digest([str(root), names[:1]])[:16]}.json"
    known = read_json_if_whole(memo_file) or {}
    current = {}
    for name in names:
        status = (root / name).stat()
        # The change time shows an edit even when a copying tool restores the modification time.
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        old_stamp, digest = known.get(name, (None, None))
        current[name] = [stamp, digest if old_stamp == stamp else file_digest(root / name)]
    if current != known:
        write_text(memo_file, json.dumps(current))
    return content_digest({name: digest for name, (_, digest) in current.items()})
