"""What a finished run's metrics/ says of one of its models."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from captionbench.core.storage import read_json_if_whole
from captionbench.reporting.choice import headline_in
from captionbench.reporting.comparison import Cell, read_comparison
from captionbench.reporting.provenance import PROVENANCE
from captionbench.scoring.registry import measure_among


@dataclass(frozen=True)
class Scored:
    """`cell` and `data` are of provenance.json, and `row` is the cell's in comparison.csv.

    `lines` has the CIDEr of each reference line. The one before tuning is of `untuned_encoder`.
    A model that `is_final` was trained on all the photos, and the scores are those of the folds.
    """

    cell: Mapping[str, Any]
    data: Mapping[str, Any]
    row: Mapping[str, Any]
    lines: Mapping[str, float]
    untuned_encoder: str | None = None
    is_final: bool = False
    headline: str = ""


def scored_in(metrics: Path, wanted: Mapping[str, Any], is_final: bool = False) -> Scored | None:
    """The cell that has all of the `wanted` fields, or whose final model has, if there is one."""
    if not all((metrics / name).is_file() for name in ("provenance.json", "comparison.csv")):
        return None
    run = PROVENANCE.read_json(metrics / "provenance.json")
    if (final := run.get("final")) and wanted.get("training") == final["training"]:
        wanted, is_final = {key: final[key] for key in Cell._fields}, True
    for cell in run["cells"]:
        if all(cell[key] == value for key, value in wanted.items()):
            table = read_comparison(metrics / "comparison.csv").set_index(["encoder", "decoder"])
            row = table.to_dict("index")[cell["encoder"], cell["decoder"]]
            analysis = read_json_if_whole(metrics / "analysis.json") or {}
            lines = analysis.get("lines", {})
            ciders = {name: line[measure_among(line)]["score"] for name, line in lines.items()}
            return Scored(
                cell,
                run["data"],
                row,
                ciders,
                analysis.get("untuned"),
                is_final,
                headline_in(metrics),
            )
    return None
