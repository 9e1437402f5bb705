"""The table of scores, which each output shows with the columns that it has room for."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

import pandas as pd

from captionbench.reporting.comparison import score_columns
from captionbench.reporting.rows import ROW, encoder_label
from captionbench.reporting.table import (
    BEST,
    INTERVAL,
    LEVEL_WITH_BEST,
    LOWER_MARK,
    PARAMS,
    Entry,
    Table,
    estimate,
    millions,
    number,
)
from captionbench.scoring.lines import Estimates
from captionbench.scoring.registry import (
    METRICS,
    is_lower_better,
    measure_among,
    metric_class,
    metrics_among,
)
from captionbench.scoring.significance import LEVEL

NAME, SEED_SD = "name", "Seed SD"
LINE_LABELS = {
    "constant": "One constant caption",
    "nearest": "Nearest training photo",
    "untuned": "Before tuning",
    "human": "One human caption",
}
# The titles of the columns that stand beside the metrics'.
_OTHER_TITLES = {
    *("Encoder", "Ensemble", "Decoder", "Caption", "System", "Beam", "No.", "p", "Val CIDEr"),
    *(INTERVAL, SEED_SD, PARAMS, "Top-5 error", "Images/s", "Captioner"),
    *("Model", "Test CIDEr", "Validation CIDEr"),
}
Figures = Mapping[Any, Any]  # a row of the comparison


def score_table(
    rows: pd.DataFrame, lines: Mapping[str, Estimates] | None = None, test: str | None = "p"
) -> Table:
    """Some rows of a comparison, in their order, above the reference `lines`.

    The best of each metric is marked, and those that the column `METRIC_test` cannot tell from it.
    With no `test`, nothing is marked.
    """
    filled = rows.dropna(axis=1, how="all")
    keys = score_columns(filled)
    best = {key: rows[key].min() if is_lower_better(key) else rows[key].max() for key in keys}

    def mark(figures: Figures, key: str) -> str:
        if test and f"{figures[key]:z.1f}" == f"{best[key]:z.1f}":
            return BEST
        return LEVEL_WITH_BEST if figures.get(f"{key}_{test}", 0) >= LEVEL else ""

    body = []
    for figures in rows.to_dict("records"):
        name = Entry(row_label(figures), mark=BEST if figures.get("recommended") else "")
        entries = {NAME: name, PARAMS: millions(figures["encoder_params"])}
        for key in keys:
            entries |= _with_interval(key, score_entry(figures, key, mark(figures, key)), keys)
            if key == measure_among(keys) and f"{key}_sd" in filled:
                entries[SEED_SD] = number(figures[f"{key}_sd"])
        body.append(entries)
    titles = {NAME: rows[ROW].iloc[0].column_title, **titles_of(keys)}
    return Table(body, line_rows(lines or {}), titles)


def by_size(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values(["encoder_params", "encoder"])


def line_rows(lines: Mapping[str, Estimates]) -> list[dict[str, Entry]]:
    return [estimates_row(LINE_LABELS[name], found) for name, found in lines.items()]


def estimates_row(name: str, estimates: Estimates, are_tested: bool = False) -> dict[str, Entry]:
    entries = {NAME: Entry(name)}
    for key, found in estimates.items():
        mark = BEST if are_tested and not found.is_worse else ""
        entries |= _with_interval(
            key, estimate(found.score, found.low, found.high, mark), estimates
        )
    return entries


def score_entry(figures: Figures, key: str, mark: str = "") -> Entry:
    """Empty if the row lacks that score."""
    if pd.isna(figures.get(key)):
        return Entry()
    return estimate(figures[key], figures[f"{key}_low"], figures[f"{key}_high"], mark)


def row_label(figures: Figures, column: str = "encoder") -> str:
    marked_by = ("weights", "self_critical", "judges_own")
    return encoder_label(figures[column], *(figures[key] for key in marked_by))


def titles_of(columns: Iterable[str]) -> dict[str, str]:
    """Of the scores among them, as the registry has them now. No two columns get the same."""
    columns, taken = list(columns), set(_OTHER_TITLES)
    titles = {"val_cider": f"Val {metric_class(measure_among(columns)).title}"}
    for key in metrics_among([*METRICS, *columns]):
        title = " ".join(metric_class(key).title.split()) or key
        arrow = f" {LOWER_MARK}" if is_lower_better(key) else ""
        titles[key] = f"{title} ({key}){arrow}" if title in taken else title + arrow
        taken.add(title)
    return titles


def on_arrows(keys: Iterable[str]) -> list[str]:
    """A note, if any of these metrics needs it."""
    return [f"Under {LOWER_MARK}, lower is better."] if any(map(is_lower_better, keys)) else []


def _with_interval(key: str, entry: Entry, keys: Container[str]) -> dict[str, Entry]:
    """That of the metric that decides has a column, for outputs that cannot show them all."""
    return {key: entry} | ({INTERVAL: Entry(entry.span())} if key == measure_among(keys) else {})
