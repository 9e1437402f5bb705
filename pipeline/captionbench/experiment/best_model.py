"""Find the recommended model of a finished run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from captionbench.captioning.members import IN_A_CLONE, Member
from captionbench.core.errors import UserError
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.settings import ExtractSettings
from captionbench.experiment.layout import (
    Layout,
    find_project,
    is_run_folder,
    layout_of,
    model_folder,
)
from captionbench.experiment.outputs import NOT_RUN
from captionbench.experiment.params import read_yaml
from captionbench.experiment.run_folder import DEFAULT_OUT
from captionbench.experiment.store.keeping import Store
from captionbench.experiment.store.old_keys import MODEL_KINDS, model_description
from captionbench.features.records import is_of_a_file
from captionbench.reporting.choice import best_cell, headline_in, on_handing_over, row_of_cell
from captionbench.reporting.provenance import PROVENANCE


@dataclass(frozen=True)
class BestModel:
    """`weights` is where its encoder's were read from, if from disk.

    `remark` is what a user should know of it, as that the recommended model is another.
    """

    folder: Path
    search: CaptionSettings
    weights: Path | None
    name: str
    remark: str

    def __str__(self) -> str:
        return f"{self.remark}\nModel: {self.folder} (validation's choice, {self.name})".lstrip()


def project_with_models() -> Path:
    """The project or run that the current folder is in, or else the run that it holds."""
    try:
        return find_project(Path.cwd(), or_run=True)
    except UserError as error:
        if is_run_folder(run := Path.cwd() / DEFAULT_OUT):
            return run
        raise UserError(f"{error} Or name a model or a run's folder with --model.") from None


def best_model(root: Path) -> BestModel:
    layout, first = layout_of(root), "Run `dvc repro`"
    if (lock := root / "dvc.lock").is_file() and NOT_RUN.encode() not in lock.read_bytes():
        first = f"{IN_A_CLONE} If none were, run `dvc repro`"
    elif is_run_folder(root):
        first = "Let `captionbench run` finish"
    remedy = f"{first}, or name a model with --model."
    run = reported_run(layout)
    if not (cells := run["cells"]):
        raise UserError(f"{root} has no trained model yet. {remedy}")
    if not (best := best_cell(cells)):
        raise UserError(f"{root} has only models of imported features, which take no photos.")
    cell, record = Member(*(best[key] for key in Member._fields)), best["features"]
    sides = (*layout.sides, layout.follow_up)
    outputs = [layout.final_model, *(model_folder(s, cell, "tuned_file" in record) for s in sides)]
    # After a run that failed, only the store has the model that the report is of.
    if folder := next(
        models_of([run.get("final") or best], chain(outputs, _stored_models(layout))), None
    ):
        weights = _weights(layout, cell.encoder) if is_of_a_file(record) else None
        search = CaptionSettings(**best["search"])
        remark = on_handing_over(cells) or headline_in(layout.metrics)
        return BestModel(folder, search, weights, row_of_cell(best).name, remark)
    if not any((side / "models").is_dir() for side in layout.sides):
        raise UserError(f"{root} has no trained model yet. {remedy}")
    raise UserError(
        f"{layout.metrics / 'provenance.json'} is not of the models that {root} now holds, or the "
        f"best of them is damaged. {remedy}"
    )


def reported_run(layout: Layout) -> dict[str, Any]:
    provenance = layout.metrics / "provenance.json"
    return PROVENANCE.read_json(provenance) if provenance.is_file() else {"cells": []}


def models_of(cells: Sequence[Mapping[str, Any]], folders: Iterable[Path]) -> Iterator[Path]:
    """The folders that have one of these cells' models. No two have the same losses on record."""
    wanted = [cell["training"] for cell in cells]
    for folder in folders:
        try:
            record = model_description(folder)["training"]
        except (OSError, SafetensorError, KeyError, TypeError, ValueError):
            continue
        if record in wanted:
            yield folder


def _stored_models(layout: Layout) -> Iterator[Path]:
    runtime = read_yaml(layout.root / "params.yaml").get("runtime") or {}
    store = Store(layout.store(str(runtime.get("store", "auto"))))
    yield from (one.folder for one in store.finished(*MODEL_KINDS))


def _weights(layout: Layout, label: str) -> Path | None:
    values = read_yaml(layout.root / "params.yaml")
    variants = values.get("variants") or {}
    for part in variants.get(label, {}).get("encoders", [label]):
        extract = {**values.get("extract", {}), **variants.get(part, {}).get("extract", {})}
        if ExtractSettings(weights := str(extract.get("weights", "random"))).weights_on_disk:
            return layout.resolve(weights)
    return None
