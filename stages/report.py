"""Gather every cell's scores into the tables and plots in metrics/."""

import os
from itertools import product
from pathlib import Path

from captionbench.captioning.members import ENSEMBLE
from captionbench.core.errors import warn
from captionbench.datasets.prepared import read_captions, read_image_groups, read_images
from captionbench.datasets.summary import SUMMARY
from captionbench.datasets.vocabulary import read_vocabulary
from captionbench.features.speed import read_speed
from captionbench.reporting.comparison import Cell
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.provenance import baseline_warning
from captionbench.reporting.report import write_report
from captionbench.scoring.lines import read_lines
from captionbench.scoring.results import read_result
from layout import (
    CHECKOUT,
    ENSEMBLES,
    FOLDERS,
    PREPARED,
    SECOND_CURVE_FILE,
    data_folder,
    lines_folder,
    model_folder,
    read_fingerprint,
    result_folder,
    side_of,
    speed_file,
    tuned_folder,
)


def main() -> None:
    grid = read_fingerprint("report")
    # From the parameters, since the folders also hold the cells of earlier settings.
    cells = [Cell(*cell) for cell in product(grid["encoders"], grid["decoders"], grid["seeds"])]

    def side(cell: Cell) -> Path:
        return side_of(cell.encoder, grid["encoder"])

    folders = {cell: side(cell) / result_folder(*cell) for cell in cells}
    for label in grid["ensembles"]:
        folders[Cell(label, ENSEMBLE, grid["seeds"][0])] = ENSEMBLES / label
    results = {cell: read_result(folder / "result.json") for cell, folder in folders.items()}
    curves = {c: side(c) / model_folder(*c) / "curve.csv" for c in cells}
    for cell in cells:
        if cell.decoder in grid["finetuned"]:
            phase = cell._replace(decoder=f"{cell.decoder} fine-tuning")
            curves[phase] = side(cell) / tuned_folder(*cell) / "curve.csv"
        elif "self_critical" in results[cell].training:
            phase = cell._replace(decoder=f"{cell.decoder} self-critical")
            curves[phase] = curves[cell].with_name(SECOND_CURVE_FILE)
    data = {"dir": grid["data_dir"], **SUMMARY.read_json(PREPARED / "summary.json")}
    speeds = {label: read_speed(speed_file(label)) for label in grid["encoders"]}
    root = data_folder()
    evidence = Evidence(
        folders,
        read_lines(side(cells[0]) / lines_folder(cells[0].encoder)),
        read_image_groups(PREPARED / "groups.json"),
        read_captions(PREPARED / f"{results[cells[0]].split}.json"),
        read_captions(PREPARED / "train.json"),
        read_vocabulary(PREPARED / "vocabulary.json"),
        {image.id: root / image.path for image in read_images(PREPARED / "images.json")},
        {label: speed for label, speed in speeds.items() if speed},
    )
    metrics = CHECKOUT / "metrics"
    tables = write_report(metrics, results, curves, grid["encoder"], data, evidence)

    if os.environ.get("CAPTIONBENCH_STUDY"):  # which has no baseline, and tables of its own
        return
    if warning := baseline_warning(metrics / "provenance.json", FOLDERS.root):
        warn(warning)
    if not os.environ.get("CAPTIONBENCH_NO_TABLE"):  # `make run` prints it last, run or not
        print(f"\n{tables}\nThe page to look at is metrics/report.html.")
