"""The model of a run that did best on validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from captionbench.captioning.members import IN_A_CLONE, Member
from captionbench.core.errors import UserError
from captionbench.core.storage import read_json_if_whole
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.settings import ExtractSettings
from captionbench.experiment.layout import (
    Layout,
    is_run_folder,
    layout_of,
    model_folder,
    result_folder,
)
from captionbench.experiment.params import read_yaml
from captionbench.features.records import is_of_a_file
from captionbench.reporting.provenance import PROVENANCE


@dataclass(frozen=True)
class BestModel:
    """`weights` is where its encoder's were read from, if from disk."""

    folder: Path
    search: CaptionSettings
    weights: Path | None
    val_cider: float


def best_cell(cells: Sequence[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """The best seed of the row that the report recommends, among those that can take photos."""
    usable = [cell for cell in cells if cell["features"].get("preprocessing")]

    def merit(cell: Mapping[str, Any]) -> tuple[float, float]:
        row = (c for c in usable if all(c[key] == cell[key] for key in ("encoder", "decoder")))
        return fmean(c["scores"]["val_cider"] for c in row), cell["scores"]["val_cider"]

    return max(usable, key=merit, default=None)


def best_model(root: Path) -> BestModel:
    layout, first = layout_of(root), "Run `dvc repro`"
    if (root / "dvc.lock").is_file():
        first = f"{IN_A_CLONE} If none were, run `dvc repro`"
    elif is_run_folder(root):
        first = "Let `captionbench run` finish"
    remedy = f"{first}, or name a model with --model."
    provenance = layout.metrics / "provenance.json"
    if not provenance.is_file() or not any((side / "models").is_dir() for side in layout.sides):
        raise UserError(f"{root} has no trained model yet. {remedy}")
    if not (best := best_cell(PROVENANCE.read_json(provenance)["cells"])):
        raise UserError(f"{root} has only models of imported features, which take no photos.")
    cell, record = Member(*(best[key] for key in Member._fields)), best["features"]
    for side in layout.sides:
        folder = model_folder(side, cell, "tuned_file" in record)
        result = read_json_if_whole(result_folder(side, cell) / "result.json") or {}
        if folder.is_dir() and result.get("scores") == best["scores"]:
            weights = _weights(layout, cell.encoder) if is_of_a_file(record) else None
            search = CaptionSettings(**best["search"])
            return BestModel(folder, search, weights, best["scores"]["val_cider"])
    raise UserError(f"{provenance} is not of the models that {root} now holds. {remedy}")


def _weights(layout: Layout, label: str) -> Path | None:
    values = read_yaml(layout.root / "params.yaml")
    variants = values.get("variants") or {}
    for part in variants.get(label, {}).get("encoders", [label]):
        extract = {**values.get("extract", {}), **variants.get(part, {}).get("extract", {})}
        if ExtractSettings(weights := str(extract.get("weights", "random"))).weights_on_disk:
            return layout.resolve(weights)
    return None
