"""Start a stage in the right Python, on the right copy of the library: run.py STAGE [OPTIONS].

DVC runs whichever `python` is on PATH, so this file uses the standard library alone.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import importlib.util
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
HAS_LIBRARY = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('captionbench'))"


def other_pythons() -> Iterator[Path]:
    """The project's own environment, then (on Linux) the one that DVC was started from."""
    environment = Path(os.environ.get("DVC_ROOT", CHECKOUT)) / ".venv"
    yield environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    process = Path("/proc", str(os.getppid()))
    for _ in range(2):  # DVC is the parent, or the parent of the shell
        try:
            program = Path(os.fsdecode((process / "cmdline").read_bytes().split(b"\0")[0]))
            parent = (process / "stat").read_text().rpartition(")")[2].split()[1]
        except OSError:
            return
        if program.name.startswith("python"):
            yield program if program.is_absolute() else process / "cwd" / program
        process = Path("/proc", parent)


def restart_with_library() -> int:
    for python in other_pythons():
        if python.is_file() and subprocess.call([python, "-c", HAS_LIBRARY]) == 0:
            return subprocess.call([python, *sys.argv])
    sys.exit(
        f"error: captionbench is not installed in {sys.executable}, the python on PATH. "
        "Activate the environment that has it; in a clone, `make setup` makes one."
    )


def exit_with_the_worker() -> None:
    """A worker holds our input open. Without it, another worker is given the same job."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> int:
    if importlib.util.find_spec("captionbench") is None:
        return restart_with_library()
    # `dvc exp run --temp` and `--queue` run a snapshot, which an editable install would ignore.
    if (CHECKOUT / "pipeline" / "captionbench").is_dir():
        sys.path.insert(0, str(CHECKOUT / "pipeline"))
    from captionbench.core.errors import exit_on_user_error
    from captionbench.project.folders import AHEAD_OF_DVC

    if AHEAD_OF_DVC in os.environ:
        threading.Thread(target=exit_with_the_worker, daemon=True).start()
    # Importing torch and timm makes a million lasting objects. Searching them for garbage, while
    # they load and again at the exit, takes a third of a stage's start.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    stage, *options = sys.argv[1:]
    names = [name.removeprefix("--") for name in options[::2]]
    with exit_on_user_error():
        if AHEAD_OF_DVC not in os.environ:
            importlib.import_module("layout").FOLDERS.settle()
        importlib.import_module(stage).main(**dict(zip(names, options[1::2], strict=True)))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
