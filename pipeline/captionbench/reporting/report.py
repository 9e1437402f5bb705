"""Write everything in `metrics/`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from captionbench.datasets.records import BAD_IMAGES, BEYOND_LIMIT
from captionbench.datasets.settings import DEMO_DIR
from captionbench.reporting.comparison import Cell, build_comparison, scores_of
from captionbench.reporting.markdown import FINE_TUNED, as_text, comparison_markdown
from captionbench.reporting.plots import plot_parameters_against_score
from captionbench.reporting.provenance import PROVENANCE
from captionbench.results import CellResult
from captionbench.spreadsheets import as_cell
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
    tables = comparison_markdown(comparison, notes_on(list(results.items()), data))
    write_json(folder / "scores.json", scores_of(comparison, encoder))
    write_text(folder / "comparison.csv", as_csv(comparison))
    write_text(folder / "comparison.md", tables)
    write_text(folder / "curves.csv", as_csv(_gather_curves(curves)))
    title = "Generated demo set" if _is_demo(data) else PurePath(data["dir"]).name
    title += " (a subset)" if _is_subset(data) else ""
    plot_parameters_against_score(comparison, title, folder / "parameters.png")
    cells = [{**cell._asdict(), **asdict(result)} for cell, result in results.items()]
    PROVENANCE.write_json(folder / "provenance.json", {"data": data, "cells": cells})
    return tables


def notes_on(results: Sequence[tuple[Cell, CellResult]], data: Mapping[str, Any]) -> list[str]:
    first = results[0][1]
    seeds = list(dict.fromkeys(str(cell.seed) for cell, _ in results))
    beams = dict.fromkeys(str(result.search["beam"]) for _, result in results)
    weights = {c.encoder: r.features["weights"].removesuffix(FINE_TUNED) for c, r in results}
    name = "the generated demo set" if _is_demo(data) else as_text(data["dir"])
    tokenizer = first.scorer["tokenizer"]
    return [
        f"Data: {name}, {first.split} split, {data['images'][first.split]:,} images"
        + (" (a subset, by data.limit)." if _is_subset(data) else "."),
        "Weights: " + as_text("; ".join(f"{label}: {tag}" for label, tag in weights.items())) + ".",
        f"Beam {', '.join(beams)}; "
        + (f"seed {seeds[0]}" if len(seeds) == 1 else f"mean over seeds {', '.join(seeds)}")
        + f"; tokenizer: {tokenizer}"
        + (", a stand-in for PTB." if tokenizer == "regex" else "."),
        *_caveats(first, data),
        "Scores are x100. The best in each column is bold; B-n is BLEU-n.",
    ]


def _caveats(result: CellResult, data: Mapping[str, Any]) -> list[str]:
    notes = [result.scorer["left_out"]] if "left_out" in result.scorer else []
    if skipped := data.get("left_out", {}).get(BAD_IMAGES):
        notes.append(f"Images skipped as missing or unreadable: {skipped:,}.")
    if cut := data.get("captions_cut"):
        notes.append(
            f"Training captions cut at {data['max_caption_words']} words: {cut:,} "
            f"({cut / data['captions']['train']:.1%})."
        )
    return notes


def _gather_curves(curves: Mapping[Cell, Path]) -> pd.DataFrame:
    return pd.concat(
        pd.read_csv(path).assign(run=f"{cell.encoder} {cell.decoder} seed {cell.seed}")
        for cell, path in curves.items()
    )


def _is_demo(data: Mapping[str, Any]) -> bool:
    return PurePath(data["dir"]) == PurePath(DEMO_DIR)


def _is_subset(data: Mapping[str, Any]) -> bool:
    return bool(data.get("left_out", {}).get(BEYOND_LIMIT))


def as_csv(table: pd.DataFrame) -> str:
    texts = table.select_dtypes(exclude="number")
    safe = texts.map(lambda value: as_cell(value) if isinstance(value, str) else value)
    return table.assign(**dict(safe.items())).to_csv(index=False, lineterminator="\n")
