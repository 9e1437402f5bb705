"""Text files in the encodings and line endings that editors save."""

import json
import re
from pathlib import Path

from captionbench.core.disk import size_text
from captionbench.datasets.limits import ANNOTATION_BYTES
from captionbench.datasets.problems import Problem, refusal, shown

_UTF8_LETTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")


def read_text(path: Path, name: str = "", warnings: list[Problem] | None = None) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252. Messages call the file `name`."""
    name = name or str(path)
    check_size(name, path.stat().st_size)
    with path.open("rb") as stream:
        raw = stream.read(ANNOTATION_BYTES + 1) if not path.is_file() else stream.read()
    return decoded(raw, name, warnings)


def decoded(raw: bytes, name: str, warnings: list[Problem] | None = None) -> str:
    check_size(name, len(raw))
    # Not chardet or charset-normalizer. Even when held to these encodings, they misread short
    # files without a word: `Café` as Chinese in UTF-16, or Arabic as Windows-1252.
    encoding = json.detect_encoding(raw)
    try:
        # Files that were joined keep a byte order mark at each seam.
        return raw.decode(encoding).replace("\ufeff", "")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        if encoding != "utf-8" or not _is_western(raw):
            raise refusal(
                name,
                line,
                "This is not UTF-8, UTF-16 or Windows-1252 throughout, and another encoding "
                "cannot be told from the bytes. Save it as UTF-8 (in Excel, as CSV UTF-8).",
            ) from None
        if warnings is not None:
            sample = raw[max(0, error.start - 15) : error.start + 15].decode("cp1252")
            message = f"Read as Windows-1252. If {shown(sample)} looks wrong, save it as UTF-8."
            warnings.append(Problem(name, line, message, fatal=False))
        return raw.decode("cp1252")


def _is_western(raw: bytes) -> bool:
    """Windows-1252 would garble another script's code page, and UTF-8 with a few stray bytes."""
    runs = re.findall(rb"[\x80-\xff]+", raw)
    high = sum(map(len, runs))
    in_long_runs = sum(len(run) for run in runs if len(run) >= 3)
    in_utf8 = sum(map(len, _UTF8_LETTER.findall(raw)))
    undefined = re.search(rb"[\x81\x8d\x8f\x90\x9d]", raw)
    return not undefined and 2 * in_long_runs < high and 10 * in_utf8 < high


def check_size(name: str, size: int) -> None:
    if size > ANNOTATION_BYTES:
        raise refusal(
            name,
            None,
            f"It holds more than {size_text(ANNOTATION_BYTES)}, the limit for a caption file. "
            "Keep only the image names and captions in it, or divide it into several files.",
        )


def split_lines(text: str) -> list[str]:
    """Unlike `splitlines`, U+2028 in a caption ends no line."""
    return re.split(r"\r\n|\r|\n", text)


def filled_lines(text: str) -> list[tuple[int, str]]:
    """The lines that hold something, with their numbers."""
    numbered = enumerate(split_lines(text), 1)
    return [(number, line.strip()) for number, line in numbered if line.strip()]


def peek(path: Path) -> str:
    """The start of a file in any encoding, good enough to tell its format."""
    with path.open("rb") as stream:
        raw = stream.read(1 << 16)
    return raw.decode(json.detect_encoding(raw), errors="replace")
