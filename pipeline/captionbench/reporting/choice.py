"""The one choice of a model, which every output names. It reads the cells of provenance.json."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from captionbench.core.storage import read_json_if_whole
from captionbench.reporting.rows import Row, row_of
from captionbench.scoring.registry import measure_among

StoredCell = Mapping[str, Any]


def ranked_rows(cells: Iterable[StoredCell]) -> dict[Row, list[StoredCell]]:
    """The single models from the best on validation down, each with its best seed first.

    Files with no validation captions come last, in the order of their test scores.
    """
    rows = defaultdict(list)
    for cell in cells:
        if (row := row_of_cell(cell)).is_single:
            rows[row].append(cell)
    ranked = sorted(rows, key=lambda row: _merit(rows[row]), reverse=True)
    return {row: sorted(rows[row], key=lambda one: _merit([one]), reverse=True) for row in ranked}


def best_cell(cells: Iterable[StoredCell]) -> StoredCell | None:
    """The model that a run hands over. It is the recommended one, if that can take photos."""
    best = (seeds[0] for seeds in ranked_rows(cells).values())
    return next((cell for cell in best if cell["features"].get("preprocessing")), None)


def on_handing_over(cells: Sequence[StoredCell]) -> str:
    """A sentence if `best_cell` is not of the recommended row, and else nothing."""
    recommended, best = next(iter(ranked_rows(cells))), best_cell(cells)
    if not best or row_of_cell(best) == recommended:
        return ""
    why = "reads imported features" if recommended.is_ours else "was not trained here"
    return (
        f"The recommended model, {recommended.name}, {why}, so captionbench cannot caption with it "
        f"or export it. It takes the best of the others, {row_of_cell(best).name}."
    )


def headline_in(metrics: Path) -> str:
    """Of a finished run. An earlier release stored none."""
    return (read_json_if_whole(metrics / "analysis.json") or {}).get("answer", [""])[0]


def row_of_cell(cell: StoredCell) -> Row:
    return row_of(cell["encoder"], cell["decoder"], cell["model"])


def _merit(seeds: list[StoredCell]) -> tuple[bool, float]:
    scores = [cell["scores"] for cell in seeds]
    is_validated = all("val_cider" in own for own in scores)
    key = "val_cider" if is_validated else measure_among(scores[0])
    return is_validated, fmean(own[key] for own in scores)
