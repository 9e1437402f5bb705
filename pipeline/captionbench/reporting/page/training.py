"""The page's section on training: each run's curves, the epoch kept, and whether it converged."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from captionbench.reporting.comparison import Cell
from captionbench.reporting.page.charts import Axis, Drawing, Line
from captionbench.reporting.page.tables import cider_titles
from captionbench.reporting.phrases import and_list
from captionbench.reporting.table import Entries, Table, number
from captionbench.scoring.results import CellResult

CURVES = {
    "val_cider": "Validation CIDEr, by greedy search",
    "val_loss": "Validation loss",
    "train_loss": "Training loss",
}
# What follows a decoder's name in the curve of a later phase, and that phase's key in a record.
PHASES = {"self-critical": "self_critical", "fine-tuning": "finetune"}
MOST_POINTS_A_CURVE = 100
COLOURS, DASHES = 8, 4  # as many as page.css has


@dataclass(frozen=True)
class Phase:
    """The runs of one decoder, or of its later phase."""

    name: str
    charts: list[Drawing]
    table: Table


def phases_of(
    curves: Mapping[Cell, pd.DataFrame], results: Mapping[Cell, CellResult], split: str
) -> list[Phase]:
    """An encoder keeps its colour throughout, for all its seeds."""
    styles = {
        name: f"colour{place % COLOURS} dash{place // COLOURS % DASHES}"
        for place, name in enumerate(dict.fromkeys(cell.encoder for cell in curves))
    }
    phases = []
    for name in dict.fromkeys(cell.decoder for cell in curves):
        own = {cell: curve for cell, curve in curves.items() if cell.decoder == name}
        records = {cell: _record(cell, results) for cell in own}
        together, charts = pd.concat(own.values()), []
        x = Axis(together["epoch"], whole_numbers=True)
        for key, title in CURVES.items():
            y, lines = Axis(together[key]), []
            for cell, curve in own.items():
                style, kept = styles[cell.encoder], _kept(curve, records[cell])
                lines.append(Line(cell.encoder, _corners(x, y, _thinned(curve), key), style))
                if len(kept):
                    lines.append(Line(cell.encoder, _corners(x, y, kept, key), f"{style} kept"))
            charts.append(Drawing("Epoch", title, x, y, lines))
        rows = [_run(cell, own[cell], records[cell], results.get(cell)) for cell in own]
        phases.append(Phase(name, charts, Table(rows, titles=cider_titles(split))))
    return phases


def convergence(results: Mapping[Cell, CellResult]) -> str:
    """Of the first phases. Empty if their records do not tell."""
    told = {c: r for c, r in results.items() if "val_loss_still_falling" in r.training}
    falling = {c: r for c, r in told.items() if r.training["val_loss_still_falling"]}
    if not falling:
        return "In every run, validation loss had stopped falling before the end." if told else ""
    names = and_list(list(dict.fromkeys(cell.row(own).name for cell, own in falling.items())))
    epochs = max(result.training["epochs"] for result in falling.values())
    return (
        f"In {len(falling)} of {len(told)} runs, validation loss was still falling at the end: "
        f"{names}. They may score higher if you raise train.epochs from {epochs}."
    )


def _record(cell: Cell, results: Mapping[Cell, CellResult]) -> Mapping[str, Any]:
    decoder, _, phase = cell.decoder.partition(" ")
    training = results[cell._replace(decoder=decoder)].training
    return training.get(PHASES[phase], {}) if phase else training


def _kept(curve: pd.DataFrame, record: Mapping[str, Any]) -> pd.DataFrame:
    return curve[curve["epoch"] == record.get("best", {}).get("epoch")]


def _run(
    cell: Cell, curve: pd.DataFrame, record: Mapping[str, Any], result: CellResult | None
) -> Entries:
    """A later phase has no `result` of its own."""
    kept: dict[str, float] = next(iter(_kept(curve, record).to_dict("records")), {})
    falling = {True: "yes", False: "no"}.get(record.get("val_loss_still_falling", ""), "")
    return {
        "Encoder": cell.encoder,
        "Seed": number(cell.seed, ".0f"),
        "Epochs run": number(curve["epoch"].max(), ".0f"),
        "Epoch kept": number(kept.get("epoch"), ".0f"),
        "Its validation CIDEr": number(kept.get("val_cider")),
        "Its validation loss": number(kept.get("val_loss"), ".3f"),
        "Its training loss": number(kept.get("train_loss"), ".3f"),
        "Loss still falling": falling,
        "cider": number(result.scores["cider"] if result else None),
    }


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """Counted from the end, which is kept."""
    return curve.iloc[:: -math.ceil(len(curve) / MOST_POINTS_A_CURVE)].iloc[::-1]


def _corners(x: Axis, y: Axis, curve: pd.DataFrame, key: str) -> str:
    points = zip(curve["epoch"], curve[key], strict=True)
    corners = [f"{x.place(epoch):.1f},{y.place(value):.1f}" for epoch, value in points]
    return " ".join(corners * 2 if len(corners) == 1 else corners)  # which draws a dot
