"""Progress bars that suit both a terminal and a log file."""

import sys

from tqdm import tqdm


def progress_bar(label: str, total: int, unit: str, done: int = 0) -> tqdm:
    seconds_between_updates = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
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
