"""Write everything in `metrics/`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from captionbench.core.errors import warn
from captionbench.core.storage import as_cell, write_json, write_text
from captionbench.reporting.analysis import ANALYSIS, Analysis, analyse
from captionbench.reporting.comparison import Cell, Row, build_comparison, scores_of
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.latex import comparison_latex
from captionbench.reporting.markdown import as_text, comparison_markdown, lines_markdown
from captionbench.reporting.notes import ON_UNCERTAINTY, data_title, notes_on, notes_on_ensembles
from captionbench.reporting.page.writing import write_page
from captionbench.reporting.plots import plot_parameters_against_score, write_vector_plots
from captionbench.reporting.provenance import PROVENANCE
from captionbench.reporting.wording import answer, correlation_sentences, doubts, gain_sentences
from captionbench.scoring.results import CellResult

ONLY_WHERE_USED = ("self_critical", "members")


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
        analysis = analyse(results, evidence.statistics(), evidence.lines, evidence.groups)
        comparison, tables = analysis.table, _with_uncertainty(analysis, notes)
        best = Row(analysis.choice.encoder, analysis.choice.decoder)
        rates = {label: speed.images_per_second for label, speed in evidence.speeds.items()}
        timed = comparison.assign(speed=comparison["encoder"].map(rates))
        ANALYSIS.write_json(folder / "analysis.json", analysis.beyond_the_table())
        latex = comparison_latex(analysis, notes_on_ensembles(results.items()))
        write_text(folder / "paper" / "tables.tex", latex)
        write_vector_plots(timed, folder / "paper")
        write_page(folder / "report.html", analysis, timed, results, epochs, data, evidence)
        if not analysis.beats_the_constant:
            warn(doubts(analysis)[0])
    write_json(folder / "scores.json", scores_of(comparison, encoder, best))
    write_text(folder / "comparison.csv", as_csv(comparison))
    write_text(folder / "comparison.md", tables)
    runs = (one.assign(run=f"{c.encoder} {c.decoder} seed {c.seed}") for c, one in epochs.items())
    write_text(folder / "curves.csv", as_csv(pd.concat(runs)))
    plot_parameters_against_score(comparison, data_title(data), folder / "parameters.png")
    cells = [{**cell._asdict(), **asdict(result)} for cell, result in results.items()]
    PROVENANCE.write_json(folder / "provenance.json", {"data": data, "cells": cells})
    return tables


def _with_uncertainty(analysis: Analysis, notes: list[str]) -> str:
    remarks = {name: correlation_sentences(found) for name, found in analysis.correlations.items()}
    for gain, sentence in zip(analysis.gains, gain_sentences(analysis.gains), strict=True):
        remarks.setdefault(gain.decoder, []).append(as_text(sentence))
    opening = list(map(as_text, [answer(analysis), *doubts(analysis)]))
    tables = comparison_markdown(analysis.table, [*notes, ON_UNCERTAINTY], opening, remarks)
    return f"{tables}\n{lines_markdown(analysis.lines, analysis.constant_caption)}"


def as_csv(table: pd.DataFrame) -> str:
    unused = [name for name in ONLY_WHERE_USED if name in table and not table[name].any()]
    table = table.drop(columns=unused)
    texts = table.select_dtypes(exclude="number")
    safe = texts.map(lambda value: as_cell(value) if isinstance(value, str) else value)
    return table.assign(**dict(safe.items())).to_csv(index=False, lineterminator="\n")
