"""The programs that can install a conda-forge package into a folder, without root."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from captionbench.scoring.fetch.missing import FetchError

CHANNEL = "conda-forge"
CONDA_PROGRAMS = ("micromamba", "mamba", "conda")
# Its interface changes between minor releases.
RATTLER_REQUIREMENT = "py-rattler>=0.30,<0.31"
TIMEOUT_S = 1200

# Takes a package, an empty folder and whether to bring dependencies; returns the new prefix.
Installer = Callable[[str, Path, bool], Path]


def installers() -> dict[str, Installer]:
    """The conda programs on PATH, then py-rattler, which needs only pip."""
    found: dict[str, Installer] = {
        name: partial(_with_conda, program)
        for name in CONDA_PROGRAMS
        if (program := shutil.which(name))
    }
    return {**found, "py-rattler": _with_rattler}


def run_quietly(command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> None:
    try:
        finished = subprocess.run(
            command,
            env={**os.environ, **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise FetchError(f"not finished after {TIMEOUT_S} s") from None
    if finished.returncode != 0:
        output = finished.stdout.decode(errors="replace")
        raise FetchError(f"exit status {finished.returncode}\n{output}")


def _with_conda(program: str, package: str, scratch: Path, dependencies: bool) -> Path:
    prefix = scratch / "prefix"
    command = [program, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", CHANNEL]
    command += [package] if dependencies else ["--no-deps", package]
    # Keep downloads out of the user's home, and the prefix usable once they are deleted.
    variables = {
        "CONDA_PKGS_DIRS": str(scratch / "packages"),
        "MAMBA_ROOT_PREFIX": str(scratch / "root"),
        "CONDA_REGISTER_ENVS": "false",
        "MAMBA_REGISTER_ENVS": "false",
        "CONDA_ALWAYS_SOFTLINK": "false",
        "MAMBA_ALWAYS_SOFTLINK": "false",
    }
    run_quietly(command, variables)
    return prefix


def _with_rattler(package: str, scratch: Path, dependencies: bool) -> Path:
    prefix, library = scratch / "prefix", scratch / "library"
    # Not a dependency of the project: where it has no wheel, only this route should fail.
    pip_install = [sys.executable, "-m", "pip", "install", "--only-binary", ":all:"]
    run_quietly([*pip_install, "--target", library, RATTLER_REQUIREMENT])
    command = [sys.executable, "-m", f"{__package__}.with_rattler"]
    command += [package, str(prefix), str(scratch / "packages")]
    search_path = os.pathsep.join(filter(None, [str(library), os.environ.get("PYTHONPATH")]))
    run_quietly(command if dependencies else [*command, "--no-deps"], {"PYTHONPATH": search_path})
    return prefix
