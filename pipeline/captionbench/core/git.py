"""Keep photos and weights out of the git repository that they lie in."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path


def keep_out_of_git(path: Path) -> None:
    """Unless its owner has added some of it.

    It is listed in .git/info/exclude. A .gitignore beside it would commit its name, and one inside
    it would make Hugging Face's hub drop its files from an upload.
    """

    def git(*arguments: str) -> bytes:
        command = ["git", "-C", str(path.parent), *arguments]
        return subprocess.check_output(command, stderr=subprocess.DEVNULL).removesuffix(b"\n")

    with suppress(OSError, subprocess.CalledProcessError):  # no git, or no repository
        name = f":(literal){path.name}"
        if git("ls-files", "--", name):
            return
        place = git("rev-parse", "--show-prefix") + os.fsencode(path.name)
        pattern = b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", place).replace(b"\n", b"?")
        listing = path.parent / os.fsdecode(git("rev-parse", "--git-path", "info/exclude"))
        listing.parent.mkdir(exist_ok=True)
        if not listing.is_file() or pattern not in listing.read_bytes().splitlines():
            with listing.open("ab") as file:
                file.write(b"\n# Added by captionbench\n" + pattern + b"\n")
