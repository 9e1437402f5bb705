"""A network compiled by OpenVINO, which is faster than PyTorch on an x86 CPU. It is an extra."""

import platform
import sys
import warnings
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captionbench.core.errors import UserError
from captionbench.core.hardware import cpu_has_vnni, cpu_is_x86
from captionbench.core.installation import extra_command

Network = Callable[[Tensor], tuple[Tensor, ...]]


def can_run_on(device: torch.device) -> bool:
    return _is_x86_cpu(device) and find_spec("openvino") is not None


def offers_int8(device: torch.device, is_asked_for: bool) -> bool:
    """Without VNNI the weights get 7 bits, which costs a tuned model two points of CIDEr."""
    return can_run_on(device) and (is_asked_for or cpu_has_vnni())


def lacks_int8_for(record: Mapping[str, Any], device: torch.device) -> bool:
    """Whether these features are in int8, and this device would not make the like."""
    is_int8, was_asked_for = record.get("precision") == "int8", "auto_tried" not in record
    return is_int8 and not offers_int8(device, was_asked_for)


def require_for_int8(device: torch.device) -> None:
    if not _is_x86_cpu(device):
        raise UserError(
            f"extract.precision is int8, which needs an x86 CPU, but the device is {device.type} "
            f"on {platform.machine()}. Set extract.precision to auto."
        )
    if not can_run_on(device):
        raise UserError(
            "extract.precision is int8, which needs the extra [openvino]. "
            f"Run `{extra_command('openvino')}`."
        )


def import_openvino() -> Any:
    """It reports its import and its use, unless the client for that seems not to be installed."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def converted(network: Network, photo: Tensor) -> Any:
    """OpenVINO's graph of what `network` does to this batch of one photo."""
    with warnings.catch_warnings(action="ignore"):  # that shapes become constants, as is meant
        traced = torch.jit.trace(lambda pixels: network(pixels), photo, check_trace=False)
        try:
            return import_openvino().convert_model(traced, example_input=photo, input=[photo.shape])
        finally:
            # PyTorch keeps a traced function for good, and its constants are the network's weights.
            for constant in traced.graph.findAllNodes("prim::Constant"):
                if constant.hasAttribute("value"):
                    constant.removeAttribute("value")


class OpenVinoNetwork:
    """Each thread takes a photo of its own, so features depend on neither batch nor threads."""

    def __init__(self, graph: Any, precision: str) -> None:
        openvino, threads = import_openvino(), torch.get_num_threads()
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": threads,
            "ENABLE_CPU_PINNING": False,  # Or two runs on one machine would take the same cores.
        }
        compiled = openvino.Core().compile_model(graph, "CPU", options)
        self._queue = openvino.AsyncInferQueue(compiled, threads)
        self._queue.set_callback(_keep_outputs)

    def __call__(self, pixels: Tensor) -> tuple[Tensor, ...]:
        outputs: list[list[np.ndarray]] = [[] for _ in pixels]
        for photo, own in zip(pixels.contiguous().numpy(), outputs, strict=True):
            self._queue.start_async(photo[None], own)
        self._queue.wait_all()
        return tuple(torch.from_numpy(np.concatenate(own)) for own in zip(*outputs, strict=True))


def _keep_outputs(request: Any, kept: list[np.ndarray]) -> None:
    kept += (tensor.data.copy() for tensor in request.output_tensors)


def _is_x86_cpu(device: torch.device) -> bool:
    return device.type == "cpu" and cpu_is_x86()
