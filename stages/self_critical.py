"""The `train` stage of a self-critical row: its first phase, if no row has it yet, and a second."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from captionbench.core.storage import file_digest, link_or_copy
from captionbench.training.curves import write_curve
from captionbench.training.settings import SelfCriticalSettings
from layout import (
    CHECKOUT,
    FOLDERS,
    MODEL_FILE,
    SECOND_CURVE_FILE,
    model_folder,
    read_runtime,
)
from train import model_note, train_from_scratch, training_data, training_inputs


def main(encoder: str, decoder: str, seed: str, row: Mapping[str, Any]) -> None:
    first_row = {key: value for key, value in row.items() if key != "self_critical"}
    first_inputs = training_inputs(encoder, first_row, seed)
    inputs = [first_inputs, row["self_critical"]]

    def first_phase(folder: Path) -> None:
        if trained := _already_trained(encoder, seed, model_note(first_inputs)):
            shutil.copytree(trained, folder, copy_function=link_or_copy, dirs_exist_ok=True)
        else:
            train_from_scratch(encoder, decoder, seed, first_row, first_inputs, folder)

    def make(folder: Path) -> None:
        # Deferred: a cell that a worker has trained needs no torch.
        from captionbench.core.hardware import reuse_freed_memory
        from captionbench.training.self_critical import train_self_critically
        from inputs import own_model

        reuse_freed_memory()
        with TemporaryDirectory(dir=folder) as first:
            # Kept, since DVC deletes this row's folder before it runs with other settings.
            FOLDERS.produce(Path(first), first_inputs, first_phase, keep=True)
            start = own_model(Path(first, MODEL_FILE), decoder, seed)
            shutil.copyfile(Path(first, "curve.csv"), folder / "curve.csv")
        model, curve = train_self_critically(
            start,
            training_data(encoder),
            SelfCriticalSettings(**row["self_critical"]["settings"]),
            read_runtime(),
            row["train"]["precision"],
            label=f"{encoder} {decoder}",
            progress=FOLDERS.progress(inputs),
        )
        model.save(folder / MODEL_FILE)
        write_curve(folder / SECOND_CURVE_FILE, curve)

    FOLDERS.produce(model_folder(encoder, decoder, seed), inputs, make)


def _already_trained(encoder: str, seed: str, note: Path) -> Path | None:
    """Another row's folder with the very model that the note describes."""
    if not note.is_file():
        return None
    for root, side in product((CHECKOUT, FOLDERS.root), ("run", "compare")):
        models = root / "data" / side / model_folder(encoder, "any", seed).parents[1]
        for curve in sorted(models.glob(f"*/seed{seed}/curve.csv")):
            with suppress(FileNotFoundError):  # DVC may be replacing it
                if file_digest(curve.with_name(MODEL_FILE)) == note.read_text(encoding="utf-8"):
                    return curve.parent
    return None
