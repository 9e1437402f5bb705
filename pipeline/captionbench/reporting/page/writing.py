"""Fill the page's template, which escapes every value."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from captionbench.captioning.members import ENSEMBLE
from captionbench.captioning.outside import OUTSIDE
from captionbench.core.errors import some_of
from captionbench.core.storage import write_text
from captionbench.datasets.leaks import leak_concerns
from captionbench.reporting.analysis import Analysis
from captionbench.reporting.comparison import Cell, best_first, differences, trained
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.headline import answer, counted, finding, limits, wants_seeds
from captionbench.reporting.markdown import on_arrows
from captionbench.reporting.notes import data_title, is_demo, is_subset, notes_on_methods
from captionbench.reporting.page.charts import clearly_beats, score_charts
from captionbench.reporting.page.diversity import diversity_table
from captionbench.reporting.page.gallery import Gallery
from captionbench.reporting.page.making import data_facts, encoders_table, recipes_table
from captionbench.reporting.page.overview import made_up_table, overview_table, slice_table
from captionbench.reporting.page.ranking import ranking_section
from captionbench.reporting.page.tables import scores_table
from captionbench.reporting.page.training import convergence, phases_of
from captionbench.reporting.slices import LEAST_UNITS
from captionbench.reporting.wording import (
    correlation_sentences,
    doubts,
    gain_sentences,
    slice_sentence,
)
from captionbench.scoring.results import CellResult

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
    captions: Mapping[Cell, Mapping[str, str]],
    styles: Sequence[str],
) -> None:
    """`table` is the analysis's, with each encoder's `speed`.

    `captions` are of one run of each row, from the best down. `styles` are remarks on them.
    """
    runs, leaks = {cell: results[cell] for cell in captions}, leak_concerns(data)
    script = (HERE / "page.js").read_text(encoding="utf-8")
    rates = {label: speed.images_per_second for label, speed in evidence.speeds.items()}
    timed_on = {(s.device, s.precision) for s in evidence.speeds.values() if s.images}
    gallery = Gallery(runs, captions, evidence)
    content = {
        "title": data_title(data),
        "answer": answer(analysis, rates),
        "finding": finding(analysis),
        "limits": limits(analysis),
        "with_seeds": wants_seeds(analysis) and evidence.repeat and evidence.repeat.with_seeds,
        "flags": _flags(analysis, data) + leaks + differences(results.items()),
        "warnings": [warning for warning in evidence.warnings if warning not in leaks],
        "analysis": analysis,
        "scored": counted(analysis.images, analysis.units, analysis.split),
        "seeds": int(table["seeds"].max()),
        "folds": data.get("folds"),
        "overview": overview_table(analysis),
        "styles": styles,
        "arrows": on_arrows(table.columns),
        "decoders": _decoders(analysis, table, runs),
        "several_devices": len(timed_on) > 1,
        "slices": [
            {
                "sentence": slice_sentence(column, own, analysis.leader),
                "table": slice_table(analysis, column, own),
            }
            for column, own in analysis.slices.items()
        ],
        "least_in_a_slice": LEAST_UNITS,
        "has_maps": bool(gallery.drawn),
        "undrawn": gallery.undrawn,
        "made_up": "made_up" in analysis.findings and made_up_table(analysis),
        "diversity": diversity_table(captions, evidence),
        "ranking": evidence.ranking and ranking_section(evidence.ranking, table),
        "phases": phases_of(curves, results, analysis.split),
        "convergence": convergence(results),
        "facts": data_facts(data, next(iter(runs.values()))),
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
    ranked = best_first(table).sort_values("members", key=lambda n: n > 0, kind="stable")
    titles = {ENSEMBLE: "All scores of the ensembles", OUTSIDE: "All scores of other captioners"}
    sections = []
    for name, rows in ranked.groupby("decoder", sort=False):
        is_ours = len(trained(rows)) > 0
        sections.append(
            {
                "title": f"All scores with {name}" if is_ours else titles[name],
                "table": scores_table(rows, analysis.lines, analysis.split),
                "notes": notes_on_methods([run for run in runs.items() if run[0].decoder == name]),
                "charts": score_charts(rows, partial(clearly_beats, analysis)) if is_ours else [],
                "correlations": correlation_sentences(analysis.correlations.get(name, {})),
                "gains": gain_sentences(gain for gain in analysis.gains if gain.decoder == name),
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
    return flags + doubts(analysis)
