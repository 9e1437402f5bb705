"""The `train` section of the parameters."""

from dataclasses import dataclass
from typing import Literal

from captionbench.settings import Auto, Precision, check_range


@dataclass(frozen=True)
class TrainSettings:
    epochs: int | Auto = "auto"
    batch_images: int | Auto = "auto"
    learning_rate: float = 0.004
    weight_decay: float = 0.1
    label_smoothing: float | Auto = "auto"
    patience: int | Auto = "auto"
    precision: Precision = "auto"
    optimiser: Literal["scaled_adam", "adam"] = "scaled_adam"
    schedule: Literal["one_cycle", "warm_restarts"] = "one_cycle"
    restart_epochs: int = 2
    stop_on: Literal["cider", "loss"] = "cider"

    def __post_init__(self) -> None:
        check_range("train.epochs", self.epochs, 1, 100_000)
        check_range("train.batch_images", self.batch_images, 1, 100_000)
        check_range("train.learning_rate", self.learning_rate, 1e-9, 10)
        check_range("train.weight_decay", self.weight_decay, 0, 10)
        check_range("train.label_smoothing", self.label_smoothing, 0, 0.9)
        check_range("train.patience", self.patience, 1, 100_000)
        check_range("train.restart_epochs", self.restart_epochs, 1, 100_000)
