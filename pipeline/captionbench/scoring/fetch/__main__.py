"""Fetch whichever of Java and the spaCy model is missing. What cannot be had is only noted."""

import argparse
import sys
from pathlib import Path

from captionbench.core.installation import in_virtual_environment
from captionbench.scoring.fetch.missing import fetch_missing
from captionbench.scoring.fetch.wanted import wanted_tools
from captionbench.scoring.official_spice import JAVA_VERSIONS


def main() -> None:
    parser = argparse.ArgumentParser("python -m captionbench.scoring.fetch", description=__doc__)
    parser.add_argument("--no-retry", action="store_true", help="skip what failed before")
    parser.add_argument(
        "--official-spice", action="store_true", help="also if the Java at hand is too new for it"
    )
    arguments = parser.parse_args()
    if not in_virtual_environment():
        parser.error("this installs into a virtual environment, and none is active")
    tools = wanted_tools(JAVA_VERSIONS if arguments.official_spice else None)
    fetch_missing(tools, Path(sys.prefix), retry=not arguments.no_retry)


if __name__ == "__main__":
    main()
