"""The record of how the scores were made, and whether the committed ones compare with them."""

import json
import subprocess
from pathlib import Path

from captionbench.storage import StoredFormat

PROVENANCE = StoredFormat("provenance", 1)


def baseline_warning(path: Path, repository: Path) -> str | None:
    """Say so if `dvc metrics diff` would set these scores beside ones of other data.

    `path` is the new record. The old one is that of `repository`'s last commit.
    """
    command = ["git", "show", f"HEAD:./{path.parent.name}/{path.name}"]
    try:
        shown = subprocess.run(command, cwd=repository, capture_output=True, check=True)
        old = json.loads(shown.stdout)
        old_data, old_split = old["data"], old["cells"][0]["split"]
    except (OSError, subprocess.CalledProcessError, ValueError, LookupError):
        return None  # nothing is committed, so nothing will be compared
    new = PROVENANCE.read_json(path)
    if (old_data["digest"], old_split) == (new["data"]["digest"], new["cells"][0]["split"]):
        return None
    return (
        f"The committed scores are of other data or another split ({old_data['dir']}, "
        f"{old_split}, as it was then), so `dvc metrics diff` does not compare like with like. "
        "To make this run the baseline, commit params.yaml, dvc.lock and metrics/."
    )
