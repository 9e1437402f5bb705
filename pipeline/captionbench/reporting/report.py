"""Write everything in `metrics/`."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import pandas as pd

from captionbench.captioning.outside import OUTSIDE
from captionbench.core.errors import warn
from captionbench.core.storage import as_cell, write_json, write_text
from captionbench.datasets.leaks import leak_concerns
from captionbench.reporting.analysis import ANALYSIS, Analysis, analyse
from captionbench.reporting.comparison import Cell, Row, build_comparison, first_runs, scores_of
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.headline import answer, finding, limits, wants_seeds
from captionbench.reporting.latex import comparison_latex
from captionbench.reporting.markdown import as_text, comparison_markdown, lines_markdown
from captionbench.reporting.notes import (
    ON_MADE_UP,
    ON_UNCERTAINTY,
    data_title,
    notes_on,
    notes_on_ensembles,
)
from captionbench.reporting.page.writing import write_page
from captionbench.reporting.plots import plot_parameters_against_score, write_vector_plots
from captionbench.reporting.provenance import PROVENANCE
from captionbench.reporting.wording import (
    correlation_sentences,
    doubts,
    findings_sentence,
    gain_sentences,
    slice_sentence,
)
from captionbench.scoring.results import CellResult
from captionbench.scoring.style import style_remarks, styles_of
from captionbench.training.curves import Epoch

ONLY_WHERE_USED = ("self_critical", "members", "outside", "judges_own")
CURVE_COLUMNS = [field.name for field in fields(Epoch)]


def write_report(
    folder: Path,
    results: Mapping[Cell, CellResult],
    curves: Mapping[Cell, Path],
    encoder: str,
    data: Mapping[str, Any],
    evidence: Evidence | None = None,
) -> str:
    """Return the tables' text. `data` is the data set's summary, with its folder as `dir`.

    The intervals, the tests, the page and the files for papers need `evidence`.
    """
    notes = notes_on(list(results.items()), data)
    epochs = {cell: pd.read_csv(path) for cell, path in curves.items()}
    if evidence is None:
        comparison = build_comparison(results)
        tables = comparison_markdown(comparison, notes)
        top = comparison.loc[comparison["val_cider"][comparison["members"] == 0].idxmax()]
        best = Row(top["encoder"], top["decoder"])
    else:
        statistics, known = evidence.statistics(), (evidence.nearest, evidence.slices)
        analysis = analyse(results, statistics, evidence.lines, evidence.groups, *known)
        captions = {
            cell: evidence.captions_of(cell) for cell in first_runs(analysis.table, results)
        }
        styles = _styles(analysis, captions, evidence)
        comparison, best = analysis.table, analysis.choice.row
        tables = _with_uncertainty(analysis, [*map(as_text, styles), *notes], leak_concerns(data))
        rates = {label: speed.images_per_second for label, speed in evidence.speeds.items()}
        timed = comparison.assign(speed=comparison["encoder"].map(rates))
        ANALYSIS.write_json(folder / "analysis.json", analysis.beyond_the_table())
        latex = comparison_latex(analysis, notes_on_ensembles(results.items()))
        write_text(folder / "paper" / "tables.tex", latex)
        write_vector_plots(timed, folder / "paper")
        write_page(
            folder / "report.html",
            analysis,
            timed,
            results,
            epochs,
            data,
            evidence,
            captions,
            styles,
        )
        if not analysis.beats_the_constant:
            warn(doubts(analysis)[0])
    write_json(folder / "scores.json", scores_of(comparison, encoder, best))
    write_text(folder / "comparison.csv", as_csv(comparison))
    write_text(folder / "comparison.md", tables)
    runs = (one.assign(run=f"{c.encoder} {c.decoder} seed {c.seed}") for c, one in epochs.items())
    write_text(
        folder / "curves.csv",
        as_csv(pd.concat([*runs] or [pd.DataFrame(columns=[*CURVE_COLUMNS, "run"])])),
    )
    plot_parameters_against_score(comparison, data_title(data), folder / "parameters.png")
    cells = [{**cell._asdict(), **asdict(result)} for cell, result in results.items()]
    PROVENANCE.write_json(folder / "provenance.json", {"data": data, "cells": cells})
    return tables


def _styles(
    analysis: Analysis, captions: Mapping[Cell, Mapping[str, str]], evidence: Evidence
) -> list[str]:
    """Only of outside rows, since the others learnt their style from the references."""
    if not (outside := [cell.row for cell in captions if cell.decoder == OUTSIDE]):
        return []
    cider = analysis.resampled["cider"]
    shown = {
        c.row: own
        for c, own in captions.items()
        if c.row in (*outside, cider.ranked(cider.scores)[0])
    }
    styles = styles_of(evidence.references, shown, evidence.vocabulary.split)
    remarks = style_remarks(styles, cider, lambda row: row.name)
    return [remarks[row] for row in outside if row in remarks]


def _with_uncertainty(analysis: Analysis, notes: list[str], leaks: list[str]) -> str:
    remarks = {name: correlation_sentences(found) for name, found in analysis.correlations.items()}
    for gain, sentence in zip(analysis.gains, gain_sentences(analysis.gains), strict=True):
        remarks.setdefault(gain.decoder, []).append(as_text(sentence))
    best = analysis.choice.row
    slices = (
        slice_sentence(column, own, analysis.leader) for column, own in analysis.slices.items()
    )
    opening = [answer(analysis), finding(analysis), limits(analysis), *doubts(analysis), *leaks]
    opening = [as_text(text) for text in opening if text]
    if wants_seeds(analysis):
        opening[2] += " To allow for seeds, run it with `-S 'seeds=[0,1,2]'`."
    notes = [*notes, ON_UNCERTAINTY, *map(as_text, slices if analysis.verdict else ())]
    if "made_up" in analysis.findings:
        commonest = findings_sentence(analysis.findings["made_up"][best.name])
        notes.append(as_text(f"{ON_MADE_UP} The commonest of {best.name}: {commonest}."))
    tables = comparison_markdown(analysis.table, notes, opening, remarks)
    return f"{tables}\n{lines_markdown(analysis.lines, analysis.constant_caption)}"


def as_csv(table: pd.DataFrame) -> str:
    unused = [name for name in ONLY_WHERE_USED if name in table and not table[name].any()]
    table = table.drop(columns=unused)
    texts = table.select_dtypes(exclude="number")
    safe = texts.map(lambda value: as_cell(value) if isinstance(value, str) else value)
    return table.assign(**dict(safe.items())).to_csv(index=False, lineterminator="\n")
