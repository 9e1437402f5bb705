"""A row's label as a part of a path."""

import re
import sys
from collections.abc import Iterable

from captionbench.core.errors import UserError
from captionbench.core.storage import content_digest

ON_WINDOWS = sys.platform == "win32"
IGNORING_CASE = sys.platform in ("win32", "darwin")  # as their disks do by default
# A device's name, whatever its suffix; or a last dot, which Windows drops.
_NOT_ON_WINDOWS = re.compile(r"(^|/)(con|prn|aux|nul|com\d|lpt\d)($|[./])|\.($|/)", re.IGNORECASE)
_TOO_LONG = re.compile(r"[^/]{240}")  # of 255, which leaves room for suffixes


def as_path(label: str) -> str:
    """The label itself, if this system can hold it. On Windows, `hf:ORG/X` is `hf/ORG/X`."""
    name = label.replace(":", "/") if ON_WINDOWS else label
    if _TOO_LONG.search(name) or (ON_WINDOWS and _NOT_ON_WINDOWS.search(name)):
        return re.sub(r"[^\w-]", "-", name)[:40] + "+" + content_digest(label)[:8]
    return name


def check_for_dvc(labels: Iterable[str]) -> None:
    """dvc.yaml puts a label into its paths as it is, since DVC cannot change a text."""
    for label in (label for label in labels if as_path(label) != label):
        if "+" not in (name := as_path(label)):
            remedy = f"Write it as {name}, which means the same."
        elif "/" in label:
            hub_name = re.sub("^hf/", "hf:", label)
            remedy = (
                f"List a variant in its place: `variants: {{mine: {{encoder: '{hub_name}'}}}}`."
            )
        else:
            remedy = "Give that variant or plug-in another name."
        raise UserError(f"DVC makes a path of '{label}', which this system cannot hold. {remedy}")


def check_apart(labels: Iterable[str]) -> None:
    """Two rows in one place would write over each other."""
    seen: dict[str, str] = {}
    for label in labels:
        place = as_path(label).lower() if IGNORING_CASE else as_path(label)
        if (other := seen.setdefault(place, label)) != label:
            raise UserError(
                f"'{other}' and '{label}' would have their outputs in one place on this system. "
                "Drop one, or list it as a variant with another name."
            )
