"""The `train` and `finetune` sections of the parameters, and a variant's `self_critical`."""

from dataclasses import dataclass
from typing import Literal

from captionbench.core.errors import UserError
from captionbench.core.settings import Auto, Precision, check_range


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
    region_dropout: float = 0.0

    def __post_init__(self) -> None:
        check_range("train.epochs", self.epochs, 1, 100_000)
        check_range("train.batch_images", self.batch_images, 1, 100_000)
        check_range("train.learning_rate", self.learning_rate, 1e-9, 10)
        check_range("train.weight_decay", self.weight_decay, 0, 10)
        check_range("train.label_smoothing", self.label_smoothing, 0, 0.9)
        check_range("train.patience", self.patience, 1, 100_000)
        check_range("train.restart_epochs", self.restart_epochs, 1, 100_000)
        check_range("train.region_dropout", self.region_dropout, 0, 0.99)


@dataclass(frozen=True)
class SelfCriticalSettings:
    epochs: int = 6
    learning_rate: float = 0.0004
    samples: int = 5
    baseline: Literal["samples", "greedy"] = "samples"
    length_bonus: float = 0.05

    def __post_init__(self) -> None:
        check_range("self_critical.epochs", self.epochs, 1, 100_000)
        check_range("self_critical.learning_rate", self.learning_rate, 1e-9, 1)
        check_range("self_critical.samples", self.samples, 1, 100)
        check_range("self_critical.length_bonus", self.length_bonus, 0, 10)
        if self.samples == 1 and self.baseline == "samples":
            raise UserError(
                "self_critical.samples is 1, which leaves no other sample to compare it with. "
                "Set it to 2 or more, or set self_critical.baseline to greedy."
            )


@dataclass(frozen=True)
class FinetuneSettings:
    decoders: tuple[str, ...] = ()
    epochs: int = 4
    patience: int = 2
    batch_images: int = 8
    encoder_learning_rate: float = 1e-5
    decoder_learning_rate: float = 2e-4
    share: float = 1.0

    def __post_init__(self) -> None:
        check_range("finetune.epochs", self.epochs, 1, 100_000)
        check_range("finetune.patience", self.patience, 1, 100_000)
        check_range("finetune.batch_images", self.batch_images, 1, 100_000)
        check_range("finetune.encoder_learning_rate", self.encoder_learning_rate, 1e-9, 1)
        check_range("finetune.decoder_learning_rate", self.decoder_learning_rate, 1e-9, 1)
        check_range("finetune.share", self.share, 0.01, 1)
