"""Fill the page's template, which escapes every value."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from captionbench.core.errors import some_of
from captionbench.core.storage import write_text
from captionbench.reporting.analysis import Analysis
from captionbench.reporting.comparison import Cell, Row, differences
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.markdown import on_arrows
from captionbench.reporting.notes import caveats, data_title, is_demo, is_subset, notes_on_methods
from captionbench.reporting.page.charts import curve_charts, score_charts
from captionbench.reporting.page.diversity import diversity_table
from captionbench.reporting.page.gallery import Gallery
from captionbench.reporting.page.making import data_facts, encoders_table, models_table
from captionbench.reporting.page.ranking import ranking_section
from captionbench.reporting.page.tables import scores_table
from captionbench.reporting.wording import (
    answer,
    correlation_sentences,
    doubts,
    gain_sentences,
    support,
)
from captionbench.scoring.correlation import LEAST_POINTS
from captionbench.scoring.results import CellResult
from captionbench.scoring.significance import RESAMPLES

HERE = Path(__file__).resolve().parent
MOST_BYTES = 9_000_000  # Mail servers often refuse 10 MB.
PHOTOS_PER_SHELF = (6, 4, 2, 1, 0)  # the first that fits


def write_page(
    path: Path,
    analysis: Analysis,
    table: pd.DataFrame,
    results: Mapping[Cell, CellResult],
    curves: Mapping[Cell, pd.DataFrame],
    data: Mapping[str, Any],
    evidence: Evidence,
) -> None:
    """`table` is the analysis's, with each encoder's `speed`."""
    runs = _first_seeds(table, results)
    captions = {cell: evidence.captions_of(cell) for cell in runs}
    script = (HERE / "page.js").read_text(encoding="utf-8")
    content = {
        "title": data_title(data),
        "flags": _flags(analysis, data) + differences(results.items()),
        "arrows": on_arrows(table.columns),
        "answer": answer(analysis),
        "support": support(analysis),
        "analysis": analysis,
        "split": "validation" if table["split"].iloc[0] == "val" else "test",
        "seeds": int(table["seeds"].max()),
        "beam": next(iter(runs.values())).search["beam"],
        "first_seed": next(iter(runs)).seed,
        "decoders": _decoders(analysis, table, runs),
        "ranking": evidence.ranking and ranking_section(evidence.ranking, table),
        "curves": curve_charts(curves),
        "least_points": LEAST_POINTS,
        "resamples": RESAMPLES,
        "several_devices": len({(s.device, s.precision) for s in evidence.speeds.values()}) > 1,
        "diversity": diversity_table(captions, evidence),
        "facts": data_facts(data, next(iter(runs.values()))),
        "caveats": caveats(next(iter(runs.values())), data),
        "encoders": encoders_table(runs, evidence.speeds),
        "models": models_table(results),
        "style": Markup((HERE / "page.css").read_text(encoding="utf-8")),
        "script": Markup(script),
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    environment = Environment(
        loader=FileSystemLoader(HERE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    gallery, template = Gallery(runs, captions, evidence), environment.get_template("page.html")
    for count in PHOTOS_PER_SHELF:
        page = template.render(content, shelves=gallery.shelves(count)).encode(errors="replace")
        if len(page) <= MOST_BYTES:
            break
    write_text(path, page.decode())


def _first_seeds(table: pd.DataFrame, results: Mapping[Cell, CellResult]) -> dict[Cell, CellResult]:
    """One run of each row, from the best on validation down."""
    first = {cell.row: cell for cell in reversed(list(results))}
    ranked = table.sort_values("val_cider", ascending=False, kind="stable")
    cells = (first[Row(row.encoder, row.decoder)] for row in ranked.itertuples())
    return {cell: results[cell] for cell in cells}


def _decoders(
    analysis: Analysis, table: pd.DataFrame, runs: Mapping[Cell, CellResult]
) -> list[dict[str, Any]]:
    """The best first, and ensembles last."""
    ranked = table.sort_values("val_cider", ascending=False, kind="stable")
    ranked = ranked.sort_values("members", key=lambda members: members > 0, kind="stable")
    return [
        {
            "name": name,
            "table": scores_table(rows, analysis.lines),
            "notes": notes_on_methods([run for run in runs.items() if run[0].decoder == name]),
            "charts": [] if rows["members"].any() else score_charts(rows),
            "correlations": correlation_sentences(analysis.correlations.get(name, {})),
            "gains": gain_sentences(gain for gain in analysis.gains if gain.decoder == name),
        }
        for name, rows in ranked.groupby("decoder", sort=False)
    ]


def _flags(analysis: Analysis, data: Mapping[str, Any]) -> list[str]:
    table, flags = analysis.table, []
    if is_demo(data):
        flags.append("Demo data: these are generated shapes, which say nothing about real photos.")
    if random := list(table["encoder"][table["weights"].str.match(r"random(,|$)")].unique()):
        flags.append(
            f"Random weights, which show nothing of an encoder's worth: {some_of(random)}."
        )
    if is_subset(data):
        flags.append("Only a subset of the data was used, as data.limit asks.")
    return flags + doubts(analysis)
