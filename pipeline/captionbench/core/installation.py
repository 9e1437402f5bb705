"""Where captionbench is installed, and the commands that add to it there."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[1]
IN_CHECKOUT = LIBRARY.parent.name == "pipeline"
# A wheel carries the files that a checkout has at its top.
SOURCE_FILES = LIBRARY.parents[1] if IN_CHECKOUT else LIBRARY / "template"
EXTRA_PACKAGES = {
    "dask": ("cryptography>=42", "dask>=2024.8", "distributed>=2024.8"),
    "hf": ("peft>=0.18", "protobuf>=4.25", "sentencepiece>=0.2", "transformers>=5"),
    "openvino": ("openvino>=2025.4",),
    "polynet": ("pretrainedmodels==0.7.4",),
}


def in_virtual_environment() -> bool:
    """Or one of conda's, which is as much the user's own."""
    return sys.prefix != sys.base_prefix or Path(sys.prefix, "conda-meta").is_dir()


def as_command(*words: str | Path) -> str:
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(list(map(str, words)))


def python_command(*arguments: str) -> str:
    """By its path, since the `python` on PATH may be another."""
    return as_command(sys.executable, "-m", *arguments)


def setup_command() -> str:
    """The one that fetches Java and the spaCy model, into the environment that is in use."""
    return python_command("captionbench.scoring.fetch")


def extra_command(extra: str) -> str:
    return python_command("pip", "install", *EXTRA_PACKAGES[extra])
