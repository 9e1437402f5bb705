"""Finding a Java that runs, and starting pycocoevalcap's jars with it."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from captionbench.core.errors import UserError

JVM_OPTIONS = (
    "-Xmx512m",
    # Most runs are too short for the optimising compiler to earn back its time.
    "-XX:TieredStopAtLevel=1",
    "-Dfile.encoding=UTF-8",
    # METEOR crashes on a decimal comma, and Turkish lower-cases "I" to a dotless letter.
    "-Duser.language=en",
    "-Duser.country=US",
    # The JVM's own warnings would land among the answers on standard output. Java 8 has no -Xlog.
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-Xlog:disable",
    "-XX:-UsePerfData",
)
VERSION_TIMEOUT_S = 20


def fetched_java_home() -> Path:
    """The conda prefix, inside the virtual environment, that set-up installs Java into."""
    return Path(sys.prefix) / "java"


def find_java(versions: range | None = None) -> Path | None:
    """The first Java that runs: set-up's, then JAVA_HOME's, then the one on PATH.

    If only some `versions` will do, the system's other installations are tried too.
    """
    if versions is None:
        return next((java for java in _candidates() if _version(java) is not None), None)
    candidates = [*_candidates(), *_system_installations()]
    return next((java for java in candidates if _version(java) in versions), None)


def jar_path(relative: str) -> Path:
    spec = importlib.util.find_spec("pycocoevalcap")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (jar := Path(folder) / relative).is_file():
            return jar
    raise UserError(
        f"pycocoevalcap's {relative} is missing. "
        "Run `python -m pip install --force-reinstall --no-deps pycocoevalcap==1.2`."
    )


def java_failure(program: str, java: Path, cause: str, stderr: bytes = b"") -> UserError:
    """The error for a JVM that died, hung or talked nonsense, with its last words."""
    return UserError(
        f"{program} {cause}. Check that {java} is Java 8 or newer, that 1 GB of memory is free, "
        f"and that JAVA_TOOL_OPTIONS and _JAVA_OPTIONS are unset; then run again."
        + last_words(stderr)
    )


def last_words(stderr: bytes) -> str:
    lines = stderr.decode(errors="replace").splitlines()
    # Indented lines are stack frames.
    said = [line[:300] for line in lines if line and not line[0].isspace()][-3:]
    return f" Java said: {' / '.join(said)}" if said else ""


def _candidates() -> Iterator[Path]:
    fetched = fetched_java_home()
    # conda-forge's layout differs between Windows and the rest, and between releases.
    homes = [fetched / "lib/jvm", fetched, fetched / "Library/lib/jvm", fetched / "Library"]
    if java_home := os.environ.get("JAVA_HOME"):
        homes.append(Path(java_home))
    for home in homes:
        yield home / "bin" / ("java.exe" if os.name == "nt" else "java")
    if on_path := shutil.which("java"):
        yield Path(on_path)


def _system_installations() -> list[Path]:
    return [
        *sorted(Path("/usr/lib/jvm").glob("*/bin/java")),
        *sorted(Path("/Library/Java/JavaVirtualMachines").glob("*/Contents/Home/bin/java")),
    ]


def _version(java: Path) -> int | None:
    """None if it does not run: macOS has a `java` that only says to install Java."""
    try:
        answer = subprocess.run(
            [java, *JVM_OPTIONS, "-version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=VERSION_TIMEOUT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    stated = re.search(rb'version "(?:1\.)?(\d+)', answer.stderr)
    return int(stated[1]) if stated else 0
