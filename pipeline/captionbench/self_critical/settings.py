"""A variant's `self_critical` settings."""

from dataclasses import dataclass
from typing import Literal

from captionbench.errors import UserError
from captionbench.settings import check_range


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
