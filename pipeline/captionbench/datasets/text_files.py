"""Text files in the encodings and line endings that editors save."""

import codecs
import re
from pathlib import Path

from captionbench.errors import UserError


def read_text(path: Path) -> str:
    raw = path.read_bytes()
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    else:
        encoding = "utf-8-sig"
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        # An older code page cannot be told from the bytes, and a wrong guess garbles words.
        line = raw.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}, is not UTF-8. Save the file as UTF-8.") from error


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold something. Unlike `splitlines`, U+2028 in a caption ends no line."""
    lines = re.split(r"\r\n|\r|\n", read_text(path))
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def peek(path: Path) -> str:
    """The start of a file in any encoding, good enough to tell its format."""
    with path.open("rb") as stream:
        raw = stream.read(1 << 14)
    return raw.replace(b"\0", b"").decode("ascii", errors="ignore")
