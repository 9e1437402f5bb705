"""Progress bars that suit both a terminal and a log file."""

import sys
from time import monotonic
from typing import Any

from tqdm import tqdm

from captionbench.core.deadline import WATCH


class _WatchedBar(tqdm):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._left, self._counted_at = (self.total or 0) - self.n, monotonic()

    def update(self, n: Any = 1) -> None:
        super().update(n)
        if watch := WATCH.get():
            before, self._counted_at, self._left = self._counted_at, monotonic(), self._left - n
            watch.count(n, self._counted_at - before, self._left)


def progress_bar(
    label: str, total: int, unit: str, done: int = 0, is_shown: bool = True, is_watched: bool = True
) -> tqdm:
    """A deadline takes the rate of a bar that `is_watched` for that of its whole step."""
    seconds_between_updates = 0.2 if sys.stderr.isatty() else 15
    return (_WatchedBar if is_watched else tqdm)(
        disable=not is_shown,
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        mininterval=seconds_between_updates,
        maxinterval=60,
        dynamic_ncols=True,
    )


def duration(seconds: float | None) -> str:
    """No more exact than an estimate is. Empty for None."""
    if seconds is None:
        return ""
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 2 * 3600 else f"{seconds / 3600:,.1f} h"
