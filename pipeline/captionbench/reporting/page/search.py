"""The page's section on a search within a deadline: the trials, and score against photos."""

from typing import Any

from captionbench.reporting.page.charts import Axis, Drawing, Line
from captionbench.reporting.page.training import COLOURS
from captionbench.reporting.search import Search
from captionbench.reporting.table import Entries, Table, number


def search_section(search: Search, measure: str) -> dict[str, Any]:
    rows: list[Entries] = [
        {
            "Model": one.trial.model,
            "Training photos": number(one.trial.photos, ",.0f"),
            f"Validation {measure}": number(one.score if one.by_photo else None),
            "What became of it": search.fate(one),
            "Rank score": number(one.rank_score),
            "Epochs": number(one.epochs_run or None, ".0f"),
            "Self-critical epochs": number(one.trial.rewarded or None, ".0f"),
            "Seconds": number(one.seconds, ",.0f"),
        }
        for one in search.outcomes
    ]
    return {"told": search, "table": Table(rows), "curve": _curve(search, measure)}


def _curve(search: Search, measure: str) -> Drawing:
    curves = search.curves()
    points = [one for own in curves.values() for one in own]
    x = Axis((one.trial.photos for one in points), logarithmic=True, whole_numbers=True)
    y, lines = Axis([0, *(one.score for one in points)]), []
    for place, (name, own) in enumerate(curves.items()):
        corners = [f"{x.place(one.trial.photos)},{y.place(one.score)}" for one in own]
        style = f"colour{place % COLOURS} dash0"
        lines.append(Line(name, " ".join(corners), style))
        lines += (Line(name, f"{corner} {corner}", f"{style} kept") for corner in corners)
    return Drawing("Training photos, log scale", f"Validation {measure}", x, y, lines)
