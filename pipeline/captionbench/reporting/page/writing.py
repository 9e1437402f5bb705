"""Fill the page's template, which escapes every value."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from captionbench.core.errors import some_of
from captionbench.core.storage import write_text
from captionbench.datasets.leaks import leak_concerns, on_leaked_scores
from captionbench.reporting import wording
from captionbench.reporting.analysis import Analysis
from captionbench.reporting.answer import Answer
from captionbench.reporting.comparison import Cell, best_first, differences
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.notes import (
    ON_LONG_CAPTIONS,
    data_title,
    is_demo,
    is_subset,
    notes_on_methods,
)
from captionbench.reporting.page import tables
from captionbench.reporting.page.charts import score_drawings
from captionbench.reporting.page.gallery import Gallery, data_url
from captionbench.reporting.page.method import data_facts, encoders_table, recipes_table
from captionbench.reporting.page.search import search_section
from captionbench.reporting.page.training import convergence, phases_of
from captionbench.reporting.rows import ROW, Row
from captionbench.reporting.scores import on_arrows
from captionbench.reporting.slices import LEAST_UNITS
from captionbench.scoring.results import CellResult

HERE = Path(__file__).resolve().parent
MOST_BYTES = 9_000_000  # Mail servers often refuse 10 MB.
THUMBNAIL_SIDE = 240
PHOTOS_PER_SHELF = (6, 4, 2, 1, 0)  # the first that fits


def write_page(
    path: Path,
    analysis: Analysis,
    answer: Answer,
    table: pd.DataFrame,
    results: Mapping[Cell, CellResult],
    curves: Mapping[Cell, pd.DataFrame],
    data: Mapping[str, Any],
    evidence: Evidence,
    shown: Mapping[Row, Cell],
    captions: Mapping[Row, Mapping[str, str]],
    styles: Sequence[str],
) -> None:
    """`table` is the analysis's, with each encoder's `speed`.

    `shown` has the cell whose `captions` stand for each row, and `styles` are remarks on those.
    """
    leaks, runs = leak_concerns(data), {cell: results[cell] for cell in shown.values()}
    script = (HERE / "page.js").read_text(encoding="utf-8")
    timed_on = {(s.device, s.precision) for s in evidence.speeds.values() if s.images}
    gallery = Gallery(runs, captions, evidence)
    slices = {
        wording.slice_sentence(name, own, analysis.leader): tables.slice_table(analysis, name, own)
        for name, own in analysis.slices.items()
    }
    content = {
        "title": data_title(data),
        "answer": answer,
        "thumbnails": {
            e.image: data_url(evidence.photos[e.image], THUMBNAIL_SIDE) for e in answer.examples
        },
        "next_command": evidence.repeat.command_with(answer.next_step.changes),
        "finding": wording.finding(analysis),
        "limits": wording.limits(analysis),
        "flags": _flags(analysis, data) + leaks + differences(results.items()),
        "warnings": [warning for warning in evidence.warnings if warning not in leaks],
        "analysis": analysis,
        "scored": f"{analysis.images:,} {analysis.split} photos",
        "leaked": on_leaked_scores(data, table["split"].iloc[0]),
        "on_long_captions": ON_LONG_CAPTIONS if analysis.measure == "cider_long" else "",
        "seeds": int(table["seeds"].max()),
        "folds": data.get("folds"),
        "overview": tables.overview_table(analysis),
        "styles": styles,
        "arrows": on_arrows(table.columns),
        "decoders": _decoders(analysis, table, runs),
        "several_devices": len(timed_on) > 1,
        "slices": slices,
        "least_in_a_slice": LEAST_UNITS,
        "gallery": gallery,
        "made_up": "made_up" in analysis.findings and tables.made_up_table(analysis),
        "diversity": tables.diversity_table(captions, evidence),
        "ranking": evidence.ranking and tables.ranking_section(evidence.ranking, table),
        "search": evidence.search and search_section(evidence.search, analysis.title),
        "phases": phases_of(curves, results, analysis),
        "convergence": convergence(curves, results),
        "facts": data_facts(data, list(runs.values())),
        "encoders": encoders_table(runs, evidence.speeds),
        "recipes": recipes_table(results),
        "repeat": evidence.repeat,
        "style": Markup((HERE / "page.css").read_text(encoding="utf-8")),
        "script": Markup(script),
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    environment = Environment(
        loader=FileSystemLoader(HERE),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    template = environment.get_template("page.html")
    for count in PHOTOS_PER_SHELF:
        page = template.render(content, shelves=gallery.shelves(count)).encode(errors="replace")
        if len(page) <= MOST_BYTES:
            break
    write_text(path, page.decode())


def _decoders(
    analysis: Analysis, table: pd.DataFrame, runs: Mapping[Cell, CellResult]
) -> list[dict[str, Any]]:
    """The best first, and ensembles last."""
    decoders = [rows for _, rows in best_first(table).groupby("decoder", sort=False)]
    sections = []
    for rows in sorted(decoders, key=lambda rows: not rows[ROW].iloc[0].is_single):
        row = rows[ROW].iloc[0]
        own = [(cell, result) for cell, result in runs.items() if cell.decoder == row.decoder]
        sections.append(
            {
                "title": row.table_title.format(decoder=row.decoder),
                "table": tables.decoder_table(rows, analysis),
                "notes": notes_on_methods(own),
                "charts": score_drawings(rows, analysis) if row.is_trained else [],
                "correlations": wording.correlation_sentences(
                    analysis.correlations.get(row.decoder, {}), analysis.title
                ),
                "gains": wording.gain_sentences(
                    analysis.gains, rows.sort_index()[ROW], analysis.title
                ),
            }
        )
    return sections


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
    return flags + wording.doubts(analysis)
