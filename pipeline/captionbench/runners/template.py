"""The files that `captionbench init` lays out, and which of a project's are out of date."""

import sys
from pathlib import Path

from captionbench.core.installation import SOURCE_FILES, as_command
from captionbench.core.storage import StoredFormat, content_digest, write_text

LAYOUT, LAYOUT_FILE = StoredFormat("layout", 1), ".captionbench.json"
PIPELINE = ("dvc.yaml", "stages/*.py", "stages/*.json", "studies/*.yaml", "studies/*.csv")
# A project may have lines of its own in these.
LINE_LISTS = (
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "data/.gitignore",
    "data/compare/results/.gitignore",
    "data/run/.gitignore",
)


def template_text(name: str) -> str:
    return (SOURCE_FILES / name).read_text(encoding="utf-8")


def pipeline_files() -> dict[str, str]:
    """Each one's text, by its path in a project."""
    paths = sorted(path for pattern in PIPELINE for path in SOURCE_FILES.glob(pattern))
    names = (path.relative_to(SOURCE_FILES).as_posix() for path in paths)
    return {name: template_text(name) for name in names}


def pipeline_digests() -> dict[str, str]:
    return {name: content_digest(text) for name, text in pipeline_files().items()}


def laid_out(root: Path) -> dict[str, str] | None:
    """The digests of the files as `init` last had them. None if it did not make this project."""
    path = root / LAYOUT_FILE
    return LAYOUT.read_json(path)["files"] if path.is_file() else None


def is_outdated(root: Path) -> bool:
    return laid_out(root) not in (None, pipeline_digests())


def update_command(root: Path) -> str:
    return as_command("captionbench", "init", root)


def note_python(root: Path) -> None:
    """For stages/run.py, which falls back on it if the `python` on PATH lacks captionbench."""
    write_text(root / "data" / "work" / "python", sys.executable)
