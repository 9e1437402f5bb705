"""All that training has after an epoch, so that a stopped run goes on as if it had not been."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from captionbench.core.errors import UserError, warn
from captionbench.core.storage import StoredFormat
from captionbench.core.tensor_files import read_tensors, write_tensors
from captionbench.decoders.contract import AbstractDecoder
from captionbench.training.curves import Epoch
from captionbench.training.optimiser import Optimiser

CHECKPOINT = StoredFormat("checkpoint", 1)
Tensors = dict[str, Tensor]


@dataclass
class History:
    curve: list[Epoch] = field(default_factory=list)
    best: Epoch | None = None
    best_weights: Tensors = field(default_factory=dict)
    top_by_image: list[float] = field(default_factory=list)  # the highest epoch's validation CIDErs


@dataclass(frozen=True)
class Trained:
    """The weights that training changes: what the decoder stores, and any encoder's."""

    decoder: AbstractDecoder
    encoder: nn.Module | None = None

    def state(self) -> Tensors:
        own = self.decoder.stored_state()
        if self.encoder is None:
            return own
        return self.encoder.state_dict(prefix="0.") | {f"1.{k}": value for k, value in own.items()}

    def restore(self, state: Tensors) -> None:
        def under(prefix: str) -> Tensors:
            return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}

        if self.encoder is None:
            self.decoder.load_stored_state(state)
        else:
            self.encoder.load_state_dict(under("0."))
            self.decoder.load_stored_state(under("1."))


@dataclass(frozen=True)
class Checkpoint:
    """`identity` is a digest of what is trained, and how. Another run's file is not used."""

    path: Path
    identity: str
    trained: Trained
    optimiser: Optimiser
    device: torch.device

    def save(self, history: History) -> None:
        assert history.best is not None
        parts = {
            "weights": self.trained.state(),
            "best": {} if history.best is history.curve[-1] else history.best_weights,
            "optimiser": self.optimiser.state(),
            "random": self._random_states(),
        }
        tensors = {
            f"{part}/{name}": value
            for part, values in parts.items()
            for name, value in values.items()
        }
        description = {
            "identity": self.identity,
            "curve": list(map(asdict, history.curve)),
            "best": history.best.epoch,
            "top_by_image": history.top_by_image,
        }
        for stale in self.path.parent.glob(f"{self.path.name}.*.partial"):  # left by a kill
            stale.unlink()
        write_tensors(self.path, CHECKPOINT, description, tensors)

    def restore(self) -> History:
        """Put back the weights, the optimiser and the random numbers, if there is a checkpoint."""
        if not self.path.is_file():
            return History()
        parts: dict[str, Tensors] = {"weights": {}, "best": {}, "optimiser": {}, "random": {}}
        try:
            description, tensors = read_tensors(self.path, CHECKPOINT)
            if description["identity"] != self.identity:
                raise ValueError("it is of other settings, data or another kind of device")
            for key, tensor in tensors.items():
                part, _, name = key.partition("/")
                parts[part][name] = tensor
        except (KeyError, ValueError, UserError) as error:
            warn(f"{self.path} cannot be resumed ({error}), so training starts again.")
            return History()
        self.trained.restore(parts["weights"])
        self.optimiser.restore(parts["optimiser"])
        torch.set_rng_state(parts["random"]["cpu"])
        if self.device.type != "cpu":
            self._device_module.set_rng_state(parts["random"]["device"], self.device)
        curve = [Epoch(**epoch) for epoch in description["curve"]]
        best, weights = curve[description["best"] - 1], parts["best"] or parts["weights"]
        return History(curve, best, weights, description.get("top_by_image", []))

    def _random_states(self) -> Tensors:
        states = {"cpu": torch.get_rng_state()}
        if self.device.type != "cpu":
            states["device"] = self._device_module.get_rng_state(self.device)
        return states

    @property
    def _device_module(self) -> Any:
        return getattr(torch, self.device.type)
