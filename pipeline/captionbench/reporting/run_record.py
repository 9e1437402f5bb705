"""What a finished run's metrics/ says of one of its models."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from captionbench.core.storage import read_json_if_whole
from captionbench.reporting.comparison import read_comparison
from captionbench.reporting.provenance import PROVENANCE


@dataclass(frozen=True)
class Scored:
    """`cell` and `data` are of provenance.json, and `row` is the cell's in comparison.csv.

    `lines` has the CIDEr of each reference line. The one before tuning is of `untuned_encoder`.
    """

    cell: Mapping[str, Any]
    data: Mapping[str, Any]
    row: Mapping[str, Any]
    lines: Mapping[str, float]
    untuned_encoder: str | None = None


def scored_in(metrics: Path, wanted: Mapping[str, Any]) -> Scored | None:
    """The cell that has all of the `wanted` fields, if that folder has one."""
    if not all((metrics / name).is_file() for name in ("provenance.json", "comparison.csv")):
        return None
    run = PROVENANCE.read_json(metrics / "provenance.json")
    for cell in run["cells"]:
        if all(cell[key] == value for key, value in wanted.items()):
            table = read_comparison(metrics / "comparison.csv").set_index(["encoder", "decoder"])
            row = table.to_dict("index")[cell["encoder"], cell["decoder"]]
            analysis = read_json_if_whole(metrics / "analysis.json") or {}
            lines = analysis.get("lines", {})
            ciders = {name: line["cider"]["score"] for name, line in lines.items()}
            return Scored(cell, run["data"], row, ciders, analysis.get("untuned"))
    return None
