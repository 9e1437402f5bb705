"""The `model` and `caption` sections of the parameters."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal, Self

from captionbench.core.errors import UserError
from captionbench.core.settings import Auto, Between, check_range, check_ranges

MODEL_FILE = "model.safetensors"
WIDEST, DROPOUT_AT_WIDEST = 512, 0.4  # what `auto` reaches on a large data set


@dataclass(frozen=True)
class ModelSettings:
    hidden_size: Annotated[int | Auto, Between(8, 8192)] = "auto"
    dropout: Annotated[float | Auto, Between(0, 0.95)] = "auto"
    feature_dropout: Annotated[float, Between(0, 0.95)] = 0.2
    attention_penalty: Annotated[float, Between(0, 1000)] = 0.0
    window: Annotated[int, Between(1, 256)] = 16
    kernels: tuple[int, ...] = (5, 5, 3, 3, 3)
    activation: Literal["relu", "sigmoid", "tanh", "square_gauss"] = "relu"
    pooling: Literal["none", "max", "parallel_max"] = "none"
    alignment: Literal["newest_first", "oldest_first"] = "newest_first"
    recurrent: bool = True
    layers: Annotated[int, Between(1, 48)] = 2
    deep_output: bool = True

    def __post_init__(self) -> None:
        for kernel in self.kernels:
            check_range("A size in model.kernels", kernel, 1, 256)
        if self.pooling == "parallel_max" and not self.kernels:
            raise UserError("model.pooling is parallel_max, which needs a size in model.kernels.")
        if self.positions_left < 1:
            raise UserError(
                f"model.kernels {list(self.kernels)} do not fit into model.window {self.window}. "
                f"Set the window to {self.window - self.positions_left + 1} or more."
            )

    @property
    def positions_left(self) -> int:
        """Of the language CNN's window, after all its convolutions."""
        if self.pooling == "parallel_max":
            return self.window - max(self.kernels) + 1
        return self.window - sum(kernel - 1 for kernel in self.kernels)


@dataclass(frozen=True)
class LoraSettings:
    """The keys of `model` that `lora` reads."""

    prompt: str = "Describe the image in one short sentence."
    lora_rank: Annotated[int, Between(1, 1024)] = 16
    full_gradient: bool | Auto = "auto"


@dataclass(frozen=True)
class DecoderConfig:
    """All that it takes to build a decoder: `ModelSettings` resolved, and the data's sizes.

    `own` has the values of a decoder's `Settings`. `base` names the pretrained weights that the
    decoder is built on and does not store, if there are any.
    """

    vocabulary_size: int
    feature_width: int
    hidden_size: int = WIDEST
    dropout: float = DROPOUT_AT_WIDEST
    feature_dropout: float = ModelSettings.feature_dropout
    attention_penalty: float = ModelSettings.attention_penalty
    window: int = ModelSettings.window
    kernels: tuple[int, ...] = ModelSettings.kernels
    activation: str = ModelSettings.activation
    pooling: str = ModelSettings.pooling
    alignment: str = ModelSettings.alignment
    recurrent: bool = ModelSettings.recurrent
    layers: int = ModelSettings.layers
    deep_output: bool = ModelSettings.deep_output
    own: Mapping[str, Any] = field(default_factory=dict, hash=False)
    base: str = ""

    def stored(self) -> dict[str, Any]:
        optional = ("own", "base")
        return {key: value for key, value in asdict(self).items() if value or key not in optional}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        def with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
            return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}

        # Models before version 3 have no deep output, and no key that says so.
        own = with_tuples(stored.get("own", {}))
        return cls(**{"deep_output": False, **with_tuples(stored), "own": own})


@dataclass(frozen=True)
class CaptionSettings:
    beam: Annotated[int, Between(1, 1000)] = 3
    length_penalty: Annotated[float, Between(0, 5)] = 1.0
    block_repeats: Annotated[int | Auto, Between(0, 100)] = "auto"

    def __post_init__(self) -> None:
        check_ranges(self, "caption")  # Programs build this one themselves.

    @property
    def blocked(self) -> int:
        """The length of a run that may not recur. Only a trained model knows one for `auto`."""
        return 0 if self.block_repeats == "auto" else self.block_repeats

    @property
    def size_setting(self) -> str:
        """What to lower if the search for one image does not fit into memory."""
        return "caption.beam" if self.beam > 1 else "model.hidden_size"
