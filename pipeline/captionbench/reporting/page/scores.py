"""One decoder's table of scores."""

from collections.abc import Mapping

import pandas as pd

from captionbench.reporting.comparison import score_columns
from captionbench.reporting.markdown import LINE_LABELS, TITLES, marks, row_labels, row_title
from captionbench.reporting.page.charts import MOST_NAMED_POINTS
from captionbench.reporting.page.tables import Entry, Table, number, table_of
from captionbench.scoring.significance import Estimate

LEADING = ("val_cider", "cider")


def scores_table(rows: pd.DataFrame, lines: Mapping[str, Mapping[str, Estimate]]) -> Table:
    others = [key for key in score_columns(rows) if key not in LEADING]
    marked = {key: marks(rows, key) for key in score_columns(rows)}
    title, labels = row_title(rows), row_labels(rows)
    body: list[dict[str, Entry | str]] = []
    for place, row in enumerate(rows.to_dict("records")):
        scores = {
            key: _score(row[key], row[f"{key}_low"], row[f"{key}_high"], marked[key][place])
            for key in marked
        }
        body.append(
            {
                title: labels[place],
                "No.": number(place + 1 if len(rows) > MOST_NAMED_POINTS else None, ".0f"),
                **{TITLES[key]: scores[key] for key in LEADING},
                "p": _p(row.get("cider_p"), row["cider"] == rows["cider"].max()),
                "Seed SD": number(row.get("cider_sd")),
                **{TITLES[key]: scores[key] for key in others},
                "Params (M)": number(row["encoder_params"], unit=1e6),
                "Top-5 error": number(row["top5_error"]),
                "Images/s": number(row["speed"], ",.1f"),
            }
        )
    foot = [
        {title: LINE_LABELS[name]}
        | {TITLES[key]: _score(e.score, e.low, e.high) for key, e in found.items()}
        for name, found in lines.items()
    ]
    return table_of(body, foot)


def _score(value: float, low: float, high: float, mark: str = "") -> Entry:
    return Entry(f"{value:.1f}", value, f"{low:.1f}–{high:.1f}", mark)


def _p(p: float | None, is_best: bool) -> Entry:
    if p is None or pd.isna(p) or is_best:
        return Entry("")
    return Entry("<0.001" if p < 0.001 else f"{p:.3f}", p)
