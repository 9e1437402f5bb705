"""Tables as the page's template draws them, and that of one decoder's scores."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from captionbench.reporting.comparison import score_columns
from captionbench.reporting.markdown import LINE_LABELS, TITLES, marks, row_labels, row_title
from captionbench.reporting.page.charts import MOST_NAMED_POINTS
from captionbench.scoring.significance import ScoreInterval

LEADING = ("val_cider", "cider")


@dataclass(frozen=True)
class Entry:
    """A number sorts by `value`. `detail` is a small second line, and `mark` a style."""

    text: str
    value: float | None = None
    detail: str = ""
    mark: str = ""

    @classmethod
    def within(cls, value: float, low: float, high: float, mark: str = "") -> "Entry":
        """A score above its interval."""
        return cls(
            f"{value:z.1f}", value, f"{low:z.1f}{'–' if low >= 0 else ' to '}{high:z.1f}", mark
        )


@dataclass(frozen=True)
class Table:
    """The rows of `foot` stay at the end when it is sorted."""

    titles: list[str]
    rows: list[list[Entry]]
    foot: list[list[Entry]] = field(default_factory=list)

    @property
    def numeric(self) -> list[bool]:
        return [any(e.value is not None for e in column) for column in zip(*self.rows, strict=True)]


def number(value: float | None, form: str = ".1f", unit: float = 1) -> Entry:
    if value is None or pd.isna(value):
        return Entry("")
    return Entry(format(value / unit, form), float(value))


def table_of(
    rows: Sequence[Mapping[str, Entry | str]], foot: Sequence[Mapping[str, Entry | str]] = ()
) -> Table:
    """From rows by column title. A column that is empty throughout is left out."""

    def entry(row: Mapping[str, Entry | str], title: str) -> Entry:
        found = row.get(title, "")
        return Entry(found) if isinstance(found, str) else found

    titles = dict.fromkeys(title for row in rows for title in row)
    filled = [title for title in titles if any(entry(row, title).text for row in rows)]
    return Table(filled, *([[entry(r, t) for t in filled] for r in part] for part in (rows, foot)))


def titles_for(split: str) -> Mapping[str, str]:
    """Both of CIDEr's columns say which photos they are of."""
    return ChainMap({"val_cider": "Validation CIDEr", "cider": f"{split.title()} CIDEr"}, TITLES)


def scores_table(
    rows: pd.DataFrame, lines: Mapping[str, Mapping[str, ScoreInterval]], split: str
) -> Table:
    marked, titles = {key: marks(rows, key) for key in score_columns(rows)}, titles_for(split)
    title, labels = row_title(rows), row_labels(rows)
    body: list[dict[str, Entry | str]] = []
    for place, row in enumerate(rows.to_dict("records")):
        scores = {
            key: score_entry(row, key, marked[key][place] * (len(rows) > 1)) for key in marked
        }
        body.append(
            {
                title: labels[place],
                "No.": number(place + 1 if len(rows) > MOST_NAMED_POINTS else None, ".0f"),
                **{titles[key]: scores.get(key, "") for key in LEADING},
                "p": p_entry(row.get("cider_p") if row["cider"] < rows["cider"].max() else None),
                "Seed SD": number(row.get("cider_sd")),
                **{titles[key]: scores[key] for key in scores if key not in LEADING},
                "Params (M)": number(row["encoder_params"], unit=1e6),
                "Top-5 error (%)": number(row["top5_error"]),
                "Images/s": number(row["speed"], ",.1f" if row["speed"] >= 1 else ".2f"),
            }
        )
    foot = [
        {title: LINE_LABELS[name]}
        | {titles[key]: Entry.within(e.score, e.low, e.high) for key, e in found.items()}
        for name, found in lines.items()
    ]
    return table_of(body, foot)


def score_entry(figures: Mapping[Any, Any], key: str, mark: str = "") -> Entry:
    """From a row of the comparison. Empty if the row lacks that score."""
    if pd.isna(figures.get(key)):
        return Entry("")
    return Entry.within(figures[key], figures[f"{key}_low"], figures[f"{key}_high"], mark)


def p_entry(p: float | None) -> Entry:
    if p is None or pd.isna(p):
        return Entry("")
    return Entry("<0.001" if p < 0.001 else f"{p:.3f}", p)
