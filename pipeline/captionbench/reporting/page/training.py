"""The page's section on training: each run's curves, the epoch kept, and whether it converged."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from captionbench.reporting.analysis import Analysis
from captionbench.reporting.comparison import Cell
from captionbench.reporting.page.charts import Axis, Drawing, Line
from captionbench.reporting.page.tables import cider_titles
from captionbench.reporting.phrases import and_list
from captionbench.reporting.table import Entries, Table, number
from captionbench.scoring.registry import measure_among
from captionbench.scoring.results import CellResult

CURVES = {
    "val_cider": "Validation score, by greedy search",
    "val_loss": "Validation loss",
    "train_loss": "Training loss",
}
# What follows a decoder's name in the curve of a later phase, and that phase's key in a record.
PHASES = {"self-critical": "self_critical", "fine-tuning": "finetune"}
MOST_POINTS_A_CURVE = 100
LEAST_EPOCHS_TO_TELL, LEAST_FALL = 4, 0.01
COLOURS, DASHES = 8, 4  # as many as page.css has


@dataclass(frozen=True)
class Phase:
    """The runs of one decoder, or of its later phase."""

    name: str
    charts: list[Drawing]
    table: Table


def phases_of(
    curves: Mapping[Cell, pd.DataFrame], results: Mapping[Cell, CellResult], analysis: Analysis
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
        phases.append(Phase(name, charts, Table(rows, titles=cider_titles(analysis))))
    return phases


def convergence(curves: Mapping[Cell, pd.DataFrame], results: Mapping[Cell, CellResult]) -> str:
    """Of the first phases. Empty if they are too short to tell."""
    judged = {c: _is_falling(curves[c], own.training) for c, own in results.items() if c in curves}
    told = [cell for cell in judged if judged[cell] is not None]
    if not (falling := {cell: results[cell] for cell in told if judged[cell]}):
        return "In every run, validation loss had stopped falling before the end." if told else ""
    names = and_list(list(dict.fromkeys(cell.row(own).name for cell, own in falling.items())))
    epochs = max(result.training["epochs"] for result in falling.values())
    return (
        f"In {len(falling)} of {len(told)} runs, validation loss was still falling at the end: "
        f"{names}. They may score higher if you raise train.epochs from {epochs}."
    )


def _is_falling(curve: pd.DataFrame, record: Mapping[str, Any]) -> bool | None:
    """The last quarter of the epochs against the quarter before, as one epoch's loss is noisy."""
    if len(curve) < LEAST_EPOCHS_TO_TELL or "epochs" not in record:
        return None
    if len(curve) < record["epochs"]:  # It stopped early, for want of gains.
        return False
    losses, span = curve["val_loss"].to_numpy(), max(2, len(curve) // 4)
    return bool(losses[-span:].mean() < (1 - LEAST_FALL) * losses[-2 * span : -span].mean())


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
    falling = {True: "yes", False: "no", None: ""}[_is_falling(curve, record) if result else None]
    scores = result.scores if result else {}
    return {
        "Encoder": cell.encoder,
        "Seed": number(cell.seed, ".0f"),
        "Epochs run": number(curve["epoch"].max(), ".0f"),
        "Epoch kept": number(kept.get("epoch"), ".0f"),
        "Its validation score": number(kept.get("val_cider")),
        "Its validation loss": number(kept.get("val_loss"), ".3f"),
        "Its training loss": number(kept.get("train_loss"), ".3f"),
        "Loss still falling": falling,
        measure_among(scores): number(scores.get(measure_among(scores))),
    }


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """Counted from the end, which is kept."""
    return curve.iloc[:: -math.ceil(len(curve) / MOST_POINTS_A_CURVE)].iloc[::-1]


def _corners(x: Axis, y: Axis, curve: pd.DataFrame, key: str) -> str:
    points = zip(curve["epoch"], curve[key], strict=True)
    corners = [f"{x.place(epoch):.1f},{y.place(value):.1f}" for epoch, value in points]
    return " ".join(corners * 2 if len(corners) == 1 else corners)  # which draws a dot
