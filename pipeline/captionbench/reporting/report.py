"""Write everything in `metrics/`."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from captionbench.core.errors import warn
from captionbench.core.storage import write_json, write_text
from captionbench.datasets.leaks import leak_concerns
from captionbench.reporting import wording
from captionbench.reporting.analysis import ANALYSIS, Analysis, analyse
from captionbench.reporting.comparison import Cell, as_csv, best_first, cells_by_row, scores_of
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.latex import comparison_latex
from captionbench.reporting.markdown import as_text, bullets, document, section
from captionbench.reporting.notes import (
    ON_MADE_UP,
    ON_UNCERTAINTY,
    data_title,
    notes_on,
    notes_on_ensembles,
)
from captionbench.reporting.page.writing import write_page
from captionbench.reporting.phrases import findings_sentence
from captionbench.reporting.plots import write_score_plots
from captionbench.reporting.provenance import PROVENANCE
from captionbench.reporting.rows import ROW, Row
from captionbench.reporting.scores import NAME, by_size, line_rows, score_table, titles_of
from captionbench.reporting.table import Table
from captionbench.scoring.results import CellResult
from captionbench.scoring.style import style_remarks, styles_of
from captionbench.training.curves import Epoch

CURVE_COLUMNS = [field.name for field in fields(Epoch)]


def write_report(
    folder: Path,
    results: Mapping[Cell, CellResult],
    curves: Mapping[Cell, Path],
    encoder: str,
    data: Mapping[str, Any],
    evidence: Evidence,
) -> str:
    """Return the tables' text. `data` is the data set's summary, with its folder as `dir`."""
    known = evidence.lines, evidence.groups, evidence.nearest, evidence.slices, evidence.untuned
    analysis = analyse(results, {cell: evidence.statistics_of(cell) for cell in results}, *known)
    comparison, cells = analysis.table, cells_by_row(results)
    captions = {row: evidence.captions_of(cells[row][0]) for row in best_first(comparison)[ROW]}
    styles = _styles(analysis, captions, evidence)
    notes = [*map(as_text, styles), *notes_on(list(results.items()), data)]
    text = _comparison_markdown(analysis, notes, leak_concerns(data))
    timed = comparison.assign(speed=comparison["encoder"].map(evidence.rates))
    epochs = {cell: pd.read_csv(path) for cell, path in curves.items()}

    ANALYSIS.write_json(folder / "analysis.json", analysis.beyond_the_table())
    latex = comparison_latex(analysis, notes_on_ensembles(results.items()))
    write_text(folder / "paper" / "tables.tex", latex)
    write_score_plots(timed, data_title(data), folder)
    page = folder / "report.html"
    write_page(page, analysis, timed, results, epochs, data, evidence, captions, styles)
    write_json(folder / "scores.json", scores_of(comparison, encoder, analysis.choice.row))
    write_text(folder / "comparison.csv", as_csv(comparison))
    write_text(folder / "comparison.md", text)
    runs = (one.assign(run=f"{c.encoder} {c.decoder} seed {c.seed}") for c, one in epochs.items())
    write_text(
        folder / "curves.csv",
        as_csv(pd.concat([*runs] or [pd.DataFrame(columns=[*CURVE_COLUMNS, "run"])])),
    )
    stored = [{**cell._asdict(), **asdict(result)} for cell, result in results.items()]
    PROVENANCE.write_json(folder / "provenance.json", {"data": data, "cells": stored})
    if not analysis.beats_the_constant:
        warn(wording.doubts(analysis)[0])
    return text


def _styles(
    analysis: Analysis, captions: Mapping[Row, Mapping[str, str]], evidence: Evidence
) -> list[str]:
    """Not of our own rows, which learnt their style from the references."""
    if not (others := [row for row in captions if not row.is_ours]):
        return []
    cider = analysis.resampled["cider"]
    shown = {r: own for r, own in captions.items() if r in (*others, cider.ranked(cider.scores)[0])}
    styles = styles_of(evidence.references, shown, evidence.vocabulary.split)
    remarks = style_remarks(styles, cider, lambda row: row.name)
    return [remarks[row] for row in others if row in remarks]


def _comparison_markdown(analysis: Analysis, notes: list[str], leaks: list[str]) -> str:
    """`notes` are Markdown already."""
    opening = [wording.answer(analysis), wording.finding(analysis), wording.limits(analysis)]
    opening = list(map(as_text, [*opening, *wording.doubts(analysis), *leaks]))
    if wording.wants_seeds(analysis):
        opening[2] += " To allow for seeds, run it with `-S 'seeds=[0,1,2]'`."
    notes = [*notes, ON_UNCERTAINTY]
    for column, slices in analysis.slices.items() if analysis.verdict else ():
        notes.append(as_text(wording.slice_sentence(column, slices, analysis.leader)))
    if "made_up" in analysis.findings:
        best = analysis.choice.row.name
        commonest = findings_sentence(analysis.findings["made_up"][best])
        notes.append(as_text(f"{ON_MADE_UP} The commonest of {best}: {commonest}."))
    tables = []
    for decoder, rows in analysis.table.groupby("decoder", sort=False):
        remarks = wording.correlation_sentences(analysis.correlations.get(decoder, {}))
        remarks += wording.gain_sentences(analysis.gains, rows[ROW])
        tables.append(section(decoder, replace(score_table(by_size(rows)), notes=remarks)))
    lines = section("Reference lines", _lines_table(analysis))
    return document("# Comparison", *opening, bullets(notes), *tables, lines)


def _lines_table(analysis: Analysis) -> Table:
    note = f'The constant caption is "{analysis.constant_caption}".'
    if "nearest" in analysis.lines:
        note += " The nearest photo's is copied from training."
    if analysis.untuned:
        note += f" The line before tuning is {analysis.untuned} as it was published."
    if "human" in analysis.lines:
        note += " The human one has a reference fewer, which lowers its score."
    titles = {NAME: "Caption", **titles_of(analysis.lines["constant"])}
    return Table(line_rows(analysis.lines), titles=titles, notes=[note])
