"""Fetch whichever of Java and the spaCy model is missing. What cannot be had is only noted."""

import argparse
import asyncio
import importlib
import shutil
import sys
import sysconfig
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import NamedTuple

import rattler
from rattler import package_streaming

from captionbench.core.installation import in_virtual_environment, setup_command
from captionbench.scoring.java import fetched_java_home, find_java
from captionbench.scoring.official_spice import JAVA_VERSIONS
from captionbench.scoring.tools import SPACY_MODEL, parser_version

JAVA_PACKAGE = "openjdk=11"  # The official SPICE jar needs Java 8 to 13.
MODEL_PACKAGE = f"spacy-model-{SPACY_MODEL}=3.8"
TIMEOUT_S = 1200


class Tool(NamedTuple):
    """`install` is given a conda channel, and an empty folder to work in."""

    key: str
    title: str
    is_present: Callable[[], object]
    install: Callable[[str, Path], Coroutine[None, None, None]]


def main() -> None:
    parser = argparse.ArgumentParser("python -m captionbench.scoring.fetch", description=__doc__)
    parser.add_argument("--no-retry", action="store_true", help="skip what failed before")
    parser.add_argument(
        "--official-spice", action="store_true", help="also if the Java at hand is too new for it"
    )
    parser.add_argument("--channel", default="conda-forge", help="the address of a mirror of it")
    arguments = parser.parse_args()
    if not in_virtual_environment():
        parser.error("this installs into a virtual environment, and none is active")
    versions = JAVA_VERSIONS if arguments.official_spice else None
    for tool in (
        Tool("java", "Java", lambda: find_java(versions), _install_java),
        Tool("spacy-model", "the spaCy model", parser_version, _install_model),
    ):
        log = Path(sys.prefix, f"fetch-{tool.key}-failed.log")
        if tool.is_present():
            log.unlink(missing_ok=True)
        elif not (arguments.no_retry and log.exists()):
            _fetch(tool, arguments.channel, log)


def _fetch(tool: Tool, channel: str, log: Path) -> None:
    print(f"Fetching {tool.title} from {channel} ...", flush=True)
    scratch = Path(sys.prefix, f"fetch-{tool.key}")
    shutil.rmtree(scratch, ignore_errors=True)  # Left by a set-up that was killed.
    try:
        asyncio.run(asyncio.wait_for(tool.install(channel, scratch), TIMEOUT_S))
        importlib.invalidate_caches()
        if not tool.is_present():
            raise RuntimeError("It was installed, but does not work.")
    except Exception as error:  # rattler's errors share no base class
        log.write_text(f"{type(error).__name__}: {error}\n", encoding="utf-8")
        print(
            f"Could not fetch {tool.title}; carrying on without it. "
            f"`{setup_command()}` tries again; the cause is in {log}."
        )
    else:
        log.unlink(missing_ok=True)
        print(f"Installed {tool.title}.")
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


async def _install_java(channel: str, scratch: Path) -> None:
    prefix, cache = scratch / "prefix", scratch / "packages"
    records = await rattler.solve(
        [channel],
        [JAVA_PACKAGE],
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=cache, execute_link_scripts=False, show_progress=False
    )
    # A JDK finds its libraries by relative paths, so it can be moved into place when whole.
    _move_over(prefix, fetched_java_home())


async def _install_model(channel: str, scratch: Path) -> None:
    """It is only unpacked, since `rattler.install` would want a Python and spaCy beside it."""
    gateway, unpacked = rattler.Gateway(cache_dir=scratch / "index"), scratch / "unpacked"
    found = await gateway.query([channel], ["noarch"], [MODEL_PACKAGE], recursive=False)
    if not (records := [record for source in found for record in source]):
        raise LookupError(f"{channel} has no {MODEL_PACKAGE}.")
    newest = max(records, key=lambda record: (record.version, record.build_number))
    digest, _ = await package_streaming.download_and_extract(rattler.Client(), newest.url, unpacked)
    if digest != newest.sha256:
        raise ValueError(f"{newest.file_name} does not match the checksum in the channel's index.")
    (record,) = unpacked.glob(f"site-packages/{SPACY_MODEL}-*.dist-info")
    # The record goes last, since it is what marks the model as installed.
    for folder in (record.with_name(SPACY_MODEL), record):
        _move_over(folder, Path(sysconfig.get_path("purelib"), folder.name))


def _move_over(source: Path, target: Path) -> None:
    if target.exists():
        shutil.rmtree(target)
    source.rename(target)


if __name__ == "__main__":
    main()
