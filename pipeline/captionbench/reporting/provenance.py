"""The record of how the scores were made, and whether the committed ones compare with them."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from captionbench.core.storage import StoredFormat

PROVENANCE = StoredFormat("provenance", 1)


def baseline_warning(path: Path, repository: Path) -> str | None:
    """Say so if `dvc metrics diff` would set these scores beside ones of other data.

    `path` is the new record. The old one is that of `repository`'s last commit.
    """
    command = ["git", "show", f"HEAD:./{path.parent.name}/{path.name}"]
    try:
        shown = subprocess.run(command, cwd=repository, capture_output=True, check=True)
        old = json.loads(shown.stdout)
        old_data, old_split, before = old["data"], old["cells"][0]["split"], _scored(old)
    except (OSError, subprocess.CalledProcessError, ValueError, LookupError):
        return None  # nothing is committed, so nothing will be compared
    new = PROVENANCE.read_json(path)
    # Of that split alone, as more training data is a change like any other to compare.
    digests = [data.get("digests", {}).get(old_split) for data in (old_data, new["data"])]
    is_alike = old_data["digest"] == new["data"]["digest"] or (
        all(digests) and len({*digests}) == 1
    )
    if is_alike and old_split == new["cells"][0]["split"]:
        return None
    now = "other photos or captions there" if _scored(new) == before else _scored(new)
    return (
        f"The committed scores are of other data or another split ({before}; now {now}), so "
        "`dvc metrics diff` does not compare like with like. To make this run the baseline, commit "
        "params.yaml, dvc.lock and metrics/."
    )


def _scored(record: Mapping[str, Any]) -> str:
    data, split = record["data"], record["cells"][0]["split"]
    return f"{data.get('scored', data['images'])[split]:,} {split} images of {data['dir']}"
