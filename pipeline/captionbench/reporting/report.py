"""Write everything in `metrics/`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from captionbench.core.errors import warn
from captionbench.core.storage import write_json, write_text
from captionbench.datasets.leaks import leak_concerns, on_leaked_scores
from captionbench.reporting import wording
from captionbench.reporting.analysis import ANALYSIS, Analysis, analyse
from captionbench.reporting.answer import Answer, answer_of, typical
from captionbench.reporting.answer_text import answer_for_terminal, answer_markdown
from captionbench.reporting.choice import on_handing_over, ranked_rows
from captionbench.reporting.comparison import Cell, as_csv, as_stored, cells_by_row, scores_of
from captionbench.reporting.earlier import changes_since, earlier_of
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
from captionbench.reporting.search import SEARCH
from captionbench.reporting.table import Table
from captionbench.scoring.results import CellResult
from captionbench.scoring.style import style_remarks, styles_of
from captionbench.training.curves import Epoch

CURVE_COLUMNS = [field.name for field in fields(Epoch)]


@dataclass(frozen=True)
class ReportText:
    """comparison.md begins with the answer, while a terminal must end with it."""

    markdown: str
    for_terminal: str


def write_report(
    folder: Path,
    results: Mapping[Cell, CellResult],
    curves: Mapping[Cell, Path],
    encoder: str,
    data: Mapping[str, Any],
    evidence: Evidence,
) -> ReportText:
    """`data` is the data set's summary, with its folder as `dir`."""
    known = evidence.lines, evidence.judge, evidence.nearest, evidence.slices, evidence.untuned
    analysis = analyse(results, {cell: evidence.statistics_of(cell) for cell in results}, *known)
    comparison, run = analysis.table, _provenance(results, data, evidence)
    shown = _shown_cells(run, results)
    captions = {row: evidence.captions_of(cell) for row, cell in shown.items()}
    answer = _answer(analysis, run, shown[analysis.choice], captions[analysis.choice], evidence)
    styles = _styles(analysis, captions, evidence)
    notes = [*map(as_text, styles), *notes_on(list(results.items()), data)]
    details = _details_markdown(analysis, notes, leak_concerns(data))
    text = document("# Comparison", *answer_markdown(answer, evidence.repeat), details.rstrip())
    timed = comparison.assign(speed=comparison["encoder"].map(evidence.rates))
    epochs = {cell: pd.read_csv(path) for cell, path in curves.items()}
    leaks = on_leaked_scores(data, comparison["split"].iloc[0])

    stored = {"answer": [answer.headline, *answer.points], "warnings": leaks}
    ANALYSIS.write_json(folder / "analysis.json", stored | analysis.beyond_the_table())
    latex = comparison_latex(analysis, notes_on_ensembles(results.items()), leaks)
    write_text(folder / "paper" / "tables.tex", latex)
    write_score_plots(timed, data_title(data) + (", with leaked photos" if leaks else ""), folder)
    page = folder / "report.html"
    write_page(
        page, analysis, answer, timed, results, epochs, data, evidence, shown, captions, styles
    )
    write_json(folder / "scores.json", scores_of(comparison, encoder, analysis.choice))
    write_text(folder / "comparison.csv", as_csv(comparison))
    write_text(folder / "comparison.md", text)
    runs = (one.assign(run=f"{c.encoder} {c.decoder} seed {c.seed}") for c, one in epochs.items())
    write_text(
        folder / "curves.csv",
        as_csv(pd.concat([*runs] or [pd.DataFrame(columns=[*CURVE_COLUMNS, "run"])])),
    )
    if evidence.search:
        SEARCH.write_json(folder / "search.json", evidence.search.stored())
    PROVENANCE.write_json(folder / "provenance.json", run)
    if analysis.tested and not analysis.beats_the_constant:
        warn(wording.doubts(analysis)[0])
    return ReportText(text, f"{details}\n{answer_for_terminal(answer, evidence.repeat)}")


def _provenance(
    results: Mapping[Cell, CellResult], data: Mapping[str, Any], evidence: Evidence
) -> dict[str, Any]:
    run = {"data": data, "cells": as_stored(results)}
    more = {"final": evidence.final, "earlier": earlier_of(run, evidence.last_run)}
    return run | {key: value for key, value in more.items() if value}


def _shown_cells(run: Mapping[str, Any], results: Mapping[Cell, CellResult]) -> dict[Row, Cell]:
    """Each row's best seed on validation, as an export would take it. The choice comes first."""
    best = {row: Cell(*row, seeds[0]["seed"]) for row, seeds in ranked_rows(run["cells"]).items()}
    return best | {row: own[0] for row, own in cells_by_row(results).items() if row not in best}


def _answer(
    analysis: Analysis,
    run: Mapping[str, Any],
    cell: Cell,
    captions: Mapping[str, str],
    evidence: Evidence,
) -> Answer:
    scores = evidence.scores_by_image(cell)
    scores = {image: own for image, own in scores.items() if image not in evidence.judge.leaked}
    examples = typical(scores, captions, evidence.references)
    since = changes_since(run["earlier"], run) if "earlier" in run else ""
    remarks = [on_handing_over(run["cells"]), since]
    return answer_of(
        analysis, run["data"], evidence.repeat.values, examples, remarks, evidence.search
    )


def _styles(
    analysis: Analysis, captions: Mapping[Row, Mapping[str, str]], evidence: Evidence
) -> list[str]:
    """Not of our own rows, which learnt their style from the references."""
    if not analysis.tested or not (others := [row for row in captions if not row.is_ours]):
        return []
    cider = analysis.tested["cider"]
    shown = {r: own for r, own in captions.items() if r in (*others, cider.ranked(cider.scores)[0])}
    styles = styles_of(evidence.references, shown, evidence.vocabulary.split)
    remarks = style_remarks(styles, cider, lambda row: row.name)
    return [remarks[row] for row in others if row in remarks]


def _details_markdown(analysis: Analysis, notes: list[str], leaks: list[str]) -> str:
    """`notes` are Markdown already."""
    opening = [wording.finding(analysis), wording.limits(analysis)]
    opening = list(map(as_text, [*opening, *wording.doubts(analysis), *leaks]))
    notes = [*notes, ON_UNCERTAINTY]
    for column, slices in analysis.slices.items() if analysis.verdict else ():
        notes.append(as_text(wording.slice_sentence(column, slices, analysis.leader)))
    if "made_up" in analysis.findings:
        best = analysis.choice.name
        commonest = findings_sentence(analysis.findings["made_up"][best])
        notes.append(as_text(f"{ON_MADE_UP} The commonest of {best}: {commonest}."))
    tables = []
    for decoder, rows in analysis.table.groupby("decoder", sort=False):
        remarks = wording.correlation_sentences(
            analysis.correlations.get(decoder, {}), analysis.title
        )
        remarks += wording.gain_sentences(analysis.gains, rows[ROW], analysis.title)
        tables.append(section(decoder, replace(score_table(by_size(rows)), notes=remarks)))
    lines = section("Reference lines", _lines_table(analysis))
    return document("## The figures behind the answer", *opening, bullets(notes), *tables, lines)


def _lines_table(analysis: Analysis) -> Table:
    note = f'The constant caption is "{analysis.constant_caption}", for every photo.'
    if "nearest" in analysis.lines:
        note += " The nearest photo's is copied from training."
    if analysis.untuned:
        note += f" The line before tuning is {analysis.untuned} as it was published."
    if "human" in analysis.lines:
        note += " The human one has a reference fewer, which lowers its score."
    titles = {NAME: "Caption", **titles_of(analysis.lines["constant"])}
    return Table(line_rows(analysis.lines), titles=titles, notes=[note])
