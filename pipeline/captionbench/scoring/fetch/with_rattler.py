"""Installs one conda-forge package with py-rattler. A process of its own, so it can time out."""

import argparse
import asyncio
from pathlib import Path

import rattler  # type: ignore[import-not-found, unused-ignore]
from rattler import package_streaming

from captionbench.scoring.fetch.installers import CHANNEL


async def install(package: str, prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        [CHANNEL],
        [package],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=cache, execute_link_scripts=False, show_progress=False
    )


async def unpack_alone(package: str, prefix: Path, cache: Path) -> None:
    """Unpack a platform-independent package; `install` would want a Python beside it."""
    gateway = rattler.Gateway(cache_dir=cache / "index")
    found = await gateway.query([CHANNEL], ["noarch"], [package], recursive=False)
    records = [record for source in found for record in source]
    if not records:
        raise SystemExit(f"{CHANNEL} has no {package}")
    newest = max(records, key=lambda record: (record.version, record.build_number))
    digest, _ = await package_streaming.download_and_extract(rattler.Client(), newest.url, prefix)
    if digest != newest.sha256:
        raise SystemExit(f"{newest.file_name} does not match the checksum in {CHANNEL}'s index")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--no-deps", action="store_true")
    arguments = parser.parse_args()
    fetch = unpack_alone if arguments.no_deps else install
    asyncio.run(fetch(arguments.package, arguments.prefix, arguments.cache))


if __name__ == "__main__":
    main()
