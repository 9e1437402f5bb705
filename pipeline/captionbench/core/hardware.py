"""The choice of device and precision, and copies to that device."""

import os
import platform
from functools import cache
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.core.errors import UserError, warn
from captionbench.core.runtime import AUTO_PRECISION
from captionbench.core.settings import Precision

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(requested: str = "auto") -> torch.device:
    if requested == "auto":
        return _first_that_works()
    device = torch.device(requested)
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.backends.mps.is_available()}
    if (device.index or 0) >= counts[device.type]:
        raise UserError(
            f"runtime.device is '{requested}', but PyTorch sees no such device. "
            "Set it to auto, or run `captionbench doctor` to find out why."
        )
    if device.type == "cuda" and (failure := _lasting_failure(device)):
        raise UserError(
            f"runtime.device is '{requested}', but PyTorch cannot use that GPU ({failure}). "
            "Set it to cpu, or run `captionbench doctor` for the remedy."
        )
    return device


@cache
def _first_that_works() -> torch.device:
    if torch.cuda.device_count():  # which counts those that the driver is too old for as well
        if not (failure := _lasting_failure(torch.device("cuda"))):
            return torch.device("cuda")
        warn(
            f"PyTorch cannot use the GPU ({failure}), so the work runs on the CPU. Run "
            "`captionbench doctor` for the remedy, or set runtime.device to cpu."
        )
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def _lasting_failure(device: torch.device) -> str | None:
    """A kernel is run only in doubt: it takes some of the GPU's memory until the process ends."""
    return None if torch.cuda.is_available() and is_built_for(device) else kernel_failure(device)


def is_built_for(device: torch.device) -> bool:
    major, minor = torch.cuda.get_device_capability(device)
    return bool({f"sm_{major}0", f"sm_{major}{minor}"} & set(torch.cuda.get_arch_list()))


def kernel_failure(device: torch.device) -> str | None:
    """Why a product and a convolution fail there. `is_available` only asks the driver."""
    try:
        values = torch.ones(4, 4, 4, 4, device=device)
        F.conv2d(values @ values, values).sum().item()
    except Exception as error:  # a build without CUDA raises AssertionError
        return str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
    return None


def moved(values: Tensor, device: torch.device | str | None) -> Tensor:
    """The host does not wait for a copy to CUDA. On MPS, such a copy may read freed memory."""
    if device is not None and torch.device(device).type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def pick_precision(device: torch.device, requested: Precision = "auto") -> Precision:
    """The fastest precision that the device computes natively. Emulated bf16 is far slower."""
    if requested != "auto":
        return requested
    if (agreed := os.environ.get(AUTO_PRECISION)) in DTYPES:
        return cast(Precision, agreed)
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    return "bf16" if device.type == "cpu" and cpu_has_bf16() else "fp32"


def cpu_is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def cpu_has_bf16() -> bool:
    if platform.machine().lower() in ("aarch64", "arm64"):
        return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    # oneDNN's own answer is also yes for AVX-512 alone, which only emulates bf16.
    return torch.cpu._is_avx512_bf16_supported()


def cpu_has_vnni() -> bool:
    """AVX-512's instructions for int8, unless PyTorch has been told to do without AVX-512."""
    return torch.cpu._is_vnni_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def autocast(device: torch.device, precision: Precision, cache: bool = True) -> torch.autocast:
    """`cache` keeps each weight's cast until the block ends."""
    mixed = precision != "fp32"
    return torch.autocast(device.type, DTYPES[precision] if mixed else None, mixed, cache)
