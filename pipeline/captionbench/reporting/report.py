"""Write everything in `metrics/`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from captionbench.datasets.settings import DEMO_DIR
from captionbench.reporting.comparison import Cell, build_comparison, scores_of
from captionbench.reporting.markdown import as_text, comparison_markdown
from captionbench.reporting.plots import plot_parameters_against_score
from captionbench.reporting.provenance import PROVENANCE
from captionbench.results import CellResult
from captionbench.storage import write_json, write_text


def write_report(
    folder: Path,
    results: Mapping[Cell, CellResult],
    curves: Mapping[Cell, Path],
    encoder: str,
    data: Mapping[str, Any],
) -> str:
    """Return the tables' text. `data` is the data set's summary, with its folder as `dir`."""
    comparison = build_comparison(results)
    tables = comparison_markdown(comparison, _notes(results, data))
    write_json(folder / "scores.json", scores_of(comparison, encoder))
    write_text(folder / "comparison.csv", _csv(comparison))
    write_text(folder / "comparison.md", tables)
    write_text(folder / "curves.csv", _csv(_gather_curves(curves)))
    title = "Generated demo set" if _is_demo(data) else PurePath(data["dir"]).name
    plot_parameters_against_score(comparison, title, folder / "parameters.png")
    cells = [{**cell._asdict(), **asdict(result)} for cell, result in results.items()]
    PROVENANCE.write_json(folder / "provenance.json", {"data": data, "cells": cells})
    return tables


def _notes(results: Mapping[Cell, CellResult], data: Mapping[str, Any]) -> list[str]:
    first = next(iter(results.values()))
    seeds = list(dict.fromkeys(str(cell.seed) for cell in results))
    weights = {cell.encoder: result.features["weights"] for cell, result in results.items()}
    name = "the generated demo set" if _is_demo(data) else as_text(data["dir"])
    tokenizer = first.scorer["tokenizer"]
    return [
        f"Data: {name}, {first.split} split, {data['images'][first.split]:,} images.",
        "Weights: " + as_text("; ".join(f"{label}: {tag}" for label, tag in weights.items())) + ".",
        f"Beam {first.search['beam']}; "
        + (f"seed {seeds[0]}" if len(seeds) == 1 else f"mean over seeds {', '.join(seeds)}")
        + f"; tokenizer: {tokenizer}"
        + ("." if tokenizer == "ptb" else ", a stand-in for PTB."),
        "Scores are x100. The best in each column is bold; B-n is BLEU-n.",
    ]


def _gather_curves(curves: Mapping[Cell, Path]) -> pd.DataFrame:
    return pd.concat(
        pd.read_csv(path).assign(run=f"{cell.encoder} {cell.decoder} seed {cell.seed}")
        for cell, path in curves.items()
    )


def _is_demo(data: Mapping[str, Any]) -> bool:
    return PurePath(data["dir"]) == PurePath(DEMO_DIR)


def _csv(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, lineterminator="\n")
