"""The error that a user can mend, and how it reaches them."""

import difflib
import errno
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

_DISK_FULL = (
    ". The disk or your quota is full. Free some space and run the same command again, which goes "
    "on from what was finished."
)


class UserError(Exception):
    """Bad input or set-up. The message names the file or setting, the cause and the remedy."""


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """End the program with a message and status 1, in place of a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every console can show every file name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except (UserError, OSError) as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        print(f"error: {error}{_DISK_FULL if is_full else ''}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a misspelt one."""
    nearest = difflib.get_close_matches(name.lower(), list(valid), n=1, cutoff=0)
    return f"Did you mean '{nearest[0]}'?" if nearest else ""


def some_of(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
