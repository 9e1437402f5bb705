"""The group, such as the patient, of each image that has one."""

from collections.abc import Mapping
from pathlib import Path

from captionbench.storage import StoredFormat

GROUPS = StoredFormat("groups", 1)


def write_image_groups(path: Path, groups: Mapping[str, str]) -> None:
    GROUPS.write_json(path, {"groups": dict(groups)})


def read_image_groups(path: Path) -> dict[str, str]:
    return GROUPS.read_json(path)["groups"]
