"""Figures per epoch, as plain CSV for `dvc plots`."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from captionbench.core.storage import write_text


@dataclass(frozen=True)
class Epoch:
    epoch: int
    step: int
    train_loss: float
    val_loss: float
    val_cider: float


def write_curve(path: Path, curve: Iterable[Epoch]) -> None:
    lines = [",".join(field.name for field in fields(Epoch))]
    lines += [",".join(str(round(value, 4)) for value in astuple(epoch)) for epoch in curve]
    write_text(path, "\n".join(lines) + "\n")
