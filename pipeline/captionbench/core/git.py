"""Keep photos and weights out of the git repository that they lie in."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path


def keep_out_of_git(path: Path) -> None:
    """Unless its owner has added some of it. It need not exist yet.

    It is listed in .git/info/exclude. A .gitignore beside it would commit its name, and one inside
    it would make Hugging Face's hub drop its files from an upload.
    """
    start = next(folder for folder in path.parents if folder.is_dir())
    name = path.relative_to(start).as_posix()

    def git(*arguments: str) -> bytes:
        command = ["git", "-C", str(start), *arguments]
        return subprocess.check_output(command, stderr=subprocess.DEVNULL).removesuffix(b"\n")

    with suppress(OSError, subprocess.CalledProcessError):  # no git, or no repository
        if git("ls-files", "--", f":(literal){name}"):
            return
        place = git("rev-parse", "--show-prefix") + os.fsencode(name)
        pattern = b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", place).replace(b"\n", b"?")
        listing = start / os.fsdecode(git("rev-parse", "--git-path", "info/exclude"))
        listing.parent.mkdir(exist_ok=True)
        if not listing.is_file() or pattern not in listing.read_bytes().splitlines():
            with listing.open("ab") as file:
                file.write(b"\n# Added by captionbench\n" + pattern + b"\n")
