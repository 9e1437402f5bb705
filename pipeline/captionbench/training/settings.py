"""The `train` and `finetune` sections of the parameters, and a variant's `self_critical`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from captionbench.core.errors import UserError
from captionbench.core.settings import Auto, Between, Precision


@dataclass(frozen=True)
class TrainSettings:
    epochs: Annotated[int | Auto, Between(1, 100_000)] = "auto"
    batch_images: Annotated[int | Auto, Between(1, 100_000)] = "auto"
    learning_rate: Annotated[float, Between(1e-9, 10)] = 0.004
    weight_decay: Annotated[float, Between(0, 10)] = 0.1
    label_smoothing: Annotated[float | Auto, Between(0, 0.9)] = "auto"
    patience: Annotated[int | Auto, Between(1, 100_000)] = "auto"
    precision: Precision = "auto"
    optimiser: Literal["scaled_adam", "adam"] = "scaled_adam"
    schedule: Literal["one_cycle", "warm_restarts", "cycle_per_epoch"] = "one_cycle"
    restart_epochs: Annotated[int, Between(1, 100_000)] = 2
    stop_on: Literal["cider", "loss"] = "cider"
    region_dropout: Annotated[float, Between(0, 0.99)] = 0.0


@dataclass(frozen=True)
class SelfCriticalSettings:
    epochs: Annotated[int, Between(1, 100_000)] = 6
    learning_rate: Annotated[float, Between(1e-9, 1)] = 0.0004
    samples: Annotated[int, Between(1, 100)] = 5
    baseline: Literal["samples", "greedy"] = "samples"
    length_bonus: Annotated[float, Between(0, 10)] = 0.05

    def __post_init__(self) -> None:
        if self.samples == 1 and self.baseline == "samples":
            raise UserError(
                "self_critical.samples is 1, which leaves no other sample to compare it with. "
                "Set it to 2 or more, or set self_critical.baseline to greedy."
            )


@dataclass(frozen=True)
class FinetuneSettings:
    decoders: tuple[str, ...] = ()
    epochs: Annotated[int, Between(1, 100_000)] = 4
    patience: Annotated[int, Between(1, 100_000)] = 2
    batch_images: Annotated[int, Between(1, 100_000)] = 8
    encoder_learning_rate: Annotated[float, Between(1e-9, 1)] = 1e-5
    decoder_learning_rate: Annotated[float, Between(1e-9, 1)] = 2e-4
    share: Annotated[float, Between(0.01, 1)] = 1.0
