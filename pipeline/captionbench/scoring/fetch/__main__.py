"""Fetch whichever of Java and the spaCy model is missing. What cannot be had is only noted."""

import argparse
import sys
from pathlib import Path

from captionbench.scoring.fetch.missing import fetch_missing
from captionbench.scoring.fetch.wanted import wanted_tools


def main() -> None:
    parser = argparse.ArgumentParser("python -m captionbench.scoring.fetch", description=__doc__)
    parser.add_argument("--no-retry", action="store_true", help="skip what failed before")
    arguments = parser.parse_args()
    if sys.prefix == sys.base_prefix:
        parser.error("this installs into a virtual environment; run `python bootstrap.py setup`")
    fetch_missing(wanted_tools(), Path(sys.prefix), retry=not arguments.no_retry)


if __name__ == "__main__":
    main()
