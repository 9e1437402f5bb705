"""The two jars of Stanford CoreNLP that official SPICE parses with."""

import urllib.request
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from captionbench.core.errors import UserError
from captionbench.core.transfer import TIMEOUT_S, fetch

VERSION = "3.6.0"
JARS = (f"stanford-corenlp-{VERSION}.jar", f"stanford-corenlp-{VERSION}-models.jar")
MAVEN = f"https://repo1.maven.org/maven2/edu/stanford/nlp/stanford-corenlp/{VERSION}"
MOST_BYTES = 10**9


def jars_in(folder: Path) -> list[Path]:
    """At any depth, so the folder may be where Stanford's zip file was unpacked."""
    found = {name: min(folder.rglob(name), default=None) for name in JARS}
    if missing := [name for name, path in found.items() if path is None]:
        raise UserError(
            f"The CoreNLP folder {folder} has no {' and no '.join(missing)}. Download from "
            f"{MAVEN}/, or set score.corenlp (--corenlp) to auto to have that done."
        )
    return [path for path in found.values() if path]


def fetched_jars() -> list[Path]:
    """Downloaded the first time, about 385 MB, into the user's cache."""
    jars = [user_cache_path("captionbench") / "corenlp" / name for name in JARS]
    for jar in jars:
        try:
            if not jar.is_file():
                _download(f"{MAVEN}/{jar.name}", jar)
        except (OSError, HTTPException, ValueError, UserError) as error:
            raise UserError(
                f"Official SPICE needs CoreNLP {VERSION}, which could not be fetched ({error}). "
                f"Check the network, or save {' and '.join(JARS)} from {MAVEN}/ in a folder, and "
                "set score.corenlp (--corenlp) to it. If the parse cache holds every caption, set "
                "it to none."
            ) from error
    return jars


def _download(address: str, path: Path) -> None:
    """Maven's checksum comes from the same server, so it shows damage but not tampering."""
    with urllib.request.urlopen(f"{address}.sha1", timeout=TIMEOUT_S) as response:
        expected = response.read(40).decode("ascii").lower()
    with FileLock(path.parent.with_suffix(".lock")):  # since two projects share the user's cache
        if not path.is_file():
            fetch(address, path, "sha1", expected, MOST_BYTES)
