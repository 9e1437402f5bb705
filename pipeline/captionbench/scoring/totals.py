"""From a metric's statistics to its score, with checks of what a plug-in returns."""

import reprlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from captionbench.core.errors import UserError, some_of
from captionbench.scoring.metrics import Metric
from captionbench.scoring.registry import METRICS, metric_class


def score_of(key: str, totals: np.ndarray) -> np.ndarray:
    """The score, × 100, from statistics summed over images. They are on the last axis."""
    metric = metric_class("cider" if key == "val_cider" else key)
    on_axes = "The statistics are on the last axis: read them as totals[..., 0] and so on."
    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.asarray(metric.aggregate(totals), float)
    except (IndexError, TypeError, ValueError) as error:
        raise _fault(
            key, f"aggregate failed on the shape {totals.shape} ({error})", on_axes
        ) from error
    if scores.shape != totals.shape[:-1]:
        raise _fault(key, f"aggregate made the shape {scores.shape} of {totals.shape}", on_axes)
    if not np.isfinite(scores).all():
        raise _fault(
            key,
            "aggregate gave NaN or infinity",
            "It must give a number for any of the images, even one alone: guard its divisions.",
        )
    return 100 * scores


def mean_statistics(per_image: ArrayLike) -> np.ndarray:
    values = np.asarray(per_image, float)
    return np.column_stack([values, np.ones(len(values))])


def checked_statistics(key: str, returned: ArrayLike, ids: Sequence[object]) -> np.ndarray:
    """(images, statistics), from what the metric's `statistics` returned."""
    wanted = "Return a number for each image, or a row of them if it has an aggregate of its own."
    try:
        rows = np.array(returned, float)
    except (TypeError, ValueError):
        raise _fault(key, f"statistics returned {reprlib.repr(returned)}", wanted) from None
    most_axes = 1 if metric_class(key).aggregate is Metric.aggregate else 2
    if rows.shape[:1] != (len(ids),) or rows.ndim > most_axes:
        what = f"the shape {rows.shape}" if rows.ndim else reprlib.repr(returned)
        raise _fault(key, f"statistics returned {what} for {len(ids)} images", wanted)
    rows = mean_statistics(rows) if rows.ndim == 1 else rows
    if bad := [ids[int(row)] for row in np.flatnonzero(~np.isfinite(rows).all(axis=1))]:
        cause = f"statistics returned NaN, None or infinity for these images: {some_of(bad)}"
        raise _fault(key, cause, "Return finite numbers, for an empty caption too.")
    return rows


def _fault(key: str, cause: str, remedy: str) -> UserError:
    plugin = METRICS.plugins().get(key)
    return UserError(
        f"The metric '{key}'{f' of {plugin.plugin}' if plugin else ''}: {cause}. {remedy}"
    )
