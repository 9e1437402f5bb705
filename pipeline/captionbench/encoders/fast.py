"""An encoder set up to run as fast as its device safely allows."""

import copy
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from captionbench.core.errors import warn
from captionbench.core.hardware import DTYPES, autocast, cpu_has_bf16, moved, pick_precision
from captionbench.core.hub import cause_of
from captionbench.core.settings import Precision
from captionbench.encoders.folding import fold_batch_norms, fold_gelus, with_faster_convolutions
from captionbench.encoders.loading import Encoder, explaining_bad_size
from captionbench.encoders.openvino_network import (
    Network,
    OpenVinoNetwork,
    can_run_on,
    converted,
    offers_int8,
    require_for_int8,
)
from captionbench.encoders.preprocessing import Preprocessing
from captionbench.encoders.settings import AskedPrecision, ExtractPrecision

LEAST_COSINE_TO_FP32 = 0.99  # for each photo
LEAST_COSINE_IN_INT8 = 0.98  # on average. docs/results.md shows what that does to CIDEr.


class _Way(NamedTuple):
    precision: ExtractPrecision
    on_openvino: bool
    is_asked_for: bool = False  # Then int8 may round more, and the user is told if it cannot run.


class FastEncoder:
    """It takes the fastest way to run that gives the features of fp32 for `sample`.

    `openvino` tries that back end first, if it is installed. int8 always runs on it.
    `check=False` is for a network that has passed before, on other photos.
    """

    @torch.no_grad()
    def __init__(
        self,
        encoder: Encoder,
        sample: Tensor,
        device: torch.device,
        precision: AskedPrecision = "auto",
        openvino: bool = False,
        check: bool = True,
    ) -> None:
        ways = list(_ways(device, precision, openvino))
        way, self._network = _Trials(encoder, sample, device).first_that_passes(ways, check)
        self.device, self.precision, self.on_openvino = device, way.precision, way.on_openvino
        self.record = {**encoder.record, "precision": way.precision}
        if way.on_openvino:
            self.record["openvino"] = version("openvino")

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """What the backbone gives for N × H × W × 3 bytes."""
        return self._network(pixels)


def in_floats(requested: AskedPrecision) -> Precision:
    """What a request comes to where int8 does not serve."""
    return "auto" if requested in ("int8", "fastest") else requested


def _ways(device: torch.device, requested: AskedPrecision, openvino: bool) -> Iterator[_Way]:
    """From the fastest down."""
    if requested == "int8":
        require_for_int8(device)
        yield _Way("int8", True, is_asked_for=True)
    elif requested == "fastest" and openvino and offers_int8(device, is_asked_for=False):
        yield _Way("int8", True)
    requested = in_floats(requested)
    picked = pick_precision(device, requested)
    for precision in dict.fromkeys([picked, "fp32" if requested == "auto" else picked]):
        is_native = precision == "fp32" or (precision == "bf16" and cpu_has_bf16())
        if openvino and is_native and can_run_on(device):
            yield _Way(precision, True)
        yield _Way(precision, False)


class _Trials:
    def __init__(self, encoder: Encoder, sample: Tensor, device: torch.device) -> None:
        self._name, self._preprocessing = encoder.record["encoder"], encoder.preprocessing
        # Photo by photo, so that a check needs no more memory than the smallest batch.
        self._photos, self._device = sample.split(1), device
        self._exact: nn.Module = encoder.backbone.to(device)
        if not encoder.backbone.token_shape:  # Such a tower has been tried, and takes long to run.
            with explaining_bad_size(self._name, sample.shape[1]):
                self._exact = fold_batch_norms(self._exact, self._normalise(sample[:2]))
        for module in self._exact.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)

    def first_that_passes(self, ways: list[_Way], check: bool) -> tuple[_Way, Network]:
        """The last way is taken untried: it is plain fp32, or what was asked for."""
        for way in ways[:-1]:
            try:
                network = self._network(way)
                fault = self._disagreement(network, way) if check else None
            except Exception as error:  # a layer with no such kernel, or that cannot be traced
                fault = f"it could not be compiled ({cause_of(error)})"
            if not fault:
                return way, network
            if way.is_asked_for:
                warn(
                    f"{self._name} is not run in int8, since {fault}. It runs as with "
                    "extract.precision=auto instead."
                )
        return ways[-1], self._network(ways[-1])

    def _network(self, way: _Way) -> Network:
        if way.precision == "int8":
            from captionbench.encoders.int8 import int8_network  # which imports OpenVINO

            return int8_network(self._graph)
        if way.on_openvino:
            return OpenVinoNetwork(self._graph, way.precision)
        photo = self._photos[0]
        return _TorchNetwork(self._exact, self._preprocessing, photo, self._device, way.precision)

    def _disagreement(self, network: Network, way: _Way) -> str | None:
        pairs = zip(self._features(network), self._wanted, strict=True)
        cosines = torch.stack([F.cosine_similarity(got, want) for got, want in pairs])
        if way.is_asked_for:
            found, least = cosines.mean(1).min(), LEAST_COSINE_IN_INT8
        else:
            found, least = cosines.min(), LEAST_COSINE_TO_FP32
        if found >= least:
            return None
        return f"the cosine of its features to those in fp32 is {found:.3f}, which is under {least}"

    @cached_property
    def _graph(self) -> Any:
        return converted(self._in_fp32, self._photos[0])

    @cached_property
    def _wanted(self) -> list[Tensor]:
        return self._features(self._in_fp32)

    def _features(self, network: Network) -> list[Tensor]:
        parts = zip(*map(network, self._photos), strict=True)
        return [torch.cat(part).flatten(1) for part in parts]

    def _in_fp32(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self._exact(self._normalise(pixels))

    def _normalise(self, pixels: Tensor) -> Tensor:
        return self._preprocessing.normalise(moved(pixels, self._device))


class _TorchNetwork:
    """`network`, which is on `device` already, in its fastest form. `photo` is a batch of one."""

    def __init__(
        self,
        network: nn.Module,
        preprocessing: Preprocessing,
        photo: Tensor,
        device: torch.device,
        precision: Precision,
    ) -> None:
        self._preprocessing, self._device, self._precision = preprocessing, device, precision
        if device.type == "cpu":
            image = preprocessing.normalise(photo)
            network = with_faster_convolutions(network, image, precision == "fp32")
            network = fold_gelus(network, image) if precision == "bf16" else network
        # On a CPU, batches are too small to repay autocast's conversion of the weights for each.
        self._cast = device.type == "cpu" and precision != "fp32"
        self._network = copy.deepcopy(network).to(DTYPES[precision]) if self._cast else network
        for module in self._network.modules():
            if isinstance(module, nn.MultiheadAttention):
                # Else PyTorch copies this matrix for every token: a third of SigLIP's time.
                module.requires_grad_(self._cast)

    def __call__(self, pixels: Tensor) -> tuple[Tensor, ...]:
        images = self._preprocessing.normalise(moved(pixels, self._device))
        if self._cast:
            return self._network(images.to(DTYPES[self._precision]))
        with autocast(self._device, self._precision):
            return self._network(images)
