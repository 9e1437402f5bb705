"""Gather every cell's scores into the tables and plots in metrics/."""

import os
from itertools import product
from pathlib import Path

from captionbench.datasets.summary import SUMMARY
from captionbench.errors import warn
from captionbench.reporting.comparison import Cell
from captionbench.reporting.provenance import baseline_warning
from captionbench.reporting.report import write_report
from captionbench.results import read_result
from layout import (
    CHECKOUT,
    FOLDERS,
    PREPARED,
    model_folder,
    read_fingerprint,
    result_folder,
    tuned_folder,
)


def main() -> None:
    grid = read_fingerprint("report")
    # From the parameters, since the folders also hold the cells of earlier settings.
    cells = [Cell(*cell) for cell in product(grid["encoders"], grid["decoders"], grid["seeds"])]

    def side(cell: Cell) -> Path:
        return CHECKOUT / "data" / ("run" if cell.encoder == grid["encoder"] else "compare")

    results = {c: read_result(side(c) / result_folder(*c) / "result.json") for c in cells}
    curves = {c: side(c) / model_folder(*c) / "curve.csv" for c in cells}
    for cell in cells:
        if cell.decoder in grid["finetuned"]:
            phase = cell._replace(decoder=f"{cell.decoder} fine-tuning")
            curves[phase] = side(cell) / tuned_folder(*cell) / "curve.csv"
    data = {"dir": grid["data_dir"], **SUMMARY.read_json(PREPARED / "summary.json")}
    metrics = CHECKOUT / "metrics"
    tables = write_report(metrics, results, curves, grid["encoder"], data)

    if os.environ.get("CAPTIONBENCH_STUDY"):  # which has no baseline, and tables of its own
        return
    if warning := baseline_warning(metrics / "provenance.json", FOLDERS.root):
        warn(warning)
    if not os.environ.get("CAPTIONBENCH_NO_TABLE"):  # `make run` prints it last, run or not
        print(f"\n{tables}")
