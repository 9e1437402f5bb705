"""The choice of device and precision."""

import os
import platform
from typing import cast

import torch

from captionbench.core.errors import UserError
from captionbench.core.runtime import AUTO_PRECISION
from captionbench.core.runtime import reuse_freed_memory as reuse_freed_memory
from captionbench.core.settings import Precision

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(requested: str = "auto") -> torch.device:
    if requested == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    device = torch.device(requested)
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.backends.mps.is_available()}
    if (device.index or 0) >= counts[device.type]:
        raise UserError(
            f"runtime.device is '{requested}', but PyTorch sees no such device. "
            "Set it to auto, or install a build of PyTorch that supports yours."
        )
    return device


def pick_precision(device: torch.device, requested: Precision = "auto") -> Precision:
    """The fastest precision that the device computes natively. Emulated bf16 is far slower."""
    if requested != "auto":
        return requested
    if (agreed := os.environ.get(AUTO_PRECISION)) in DTYPES:
        return cast(Precision, agreed)
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    return "bf16" if device.type == "cpu" and cpu_has_bf16() else "fp32"


def cpu_has_bf16() -> bool:
    if platform.machine().lower() in ("aarch64", "arm64"):
        return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    # oneDNN's own answer is also yes for AVX-512 alone, which only emulates bf16.
    return torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    mixed = precision != "fp32"
    return torch.autocast(device.type, DTYPES[precision] if mixed else None, enabled=mixed)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has a class for it; MPS and the CPU say so in the message."""
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)
