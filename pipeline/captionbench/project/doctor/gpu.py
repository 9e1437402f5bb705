"""Whether PyTorch can use the NVIDIA GPU, and if not, which of its builds can."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass

import torch

from captionbench.core.hardware import is_built_for, kernel_failure
from captionbench.core.installation import python_command

Version = tuple[int, ...]
OLDEST_DRIVER = {11: (450,), 12: (525,), 13: (580,)}  # by CUDA's major version
TO_HIDE_IT = "To work on the CPU without this message, set CUDA_VISIBLE_DEVICES=-1."


@dataclass(frozen=True)
class Build:
    """An index of PyTorch's wheels, with its first and last release and compute capability."""

    index: str
    driver: Version
    releases: tuple[Version, Version]
    cards: tuple[Version, Version]


# From the CUDA support matrix in each release's RELEASE.md. Newest first.
BUILDS = (
    Build("cu130", OLDEST_DRIVER[13], ((2, 9), (2, 14)), ((7, 5), (12, 9))),
    Build("cu128", OLDEST_DRIVER[12], ((2, 7), (2, 11)), ((7, 5), (12, 9))),
    Build("cu126", OLDEST_DRIVER[12], ((2, 6), (2, 14)), ((5, 0), (9, 0))),
)


def gpu_gap() -> tuple[str, str] | None:
    """The finding and the command that mends it. None if the GPU works, or there is none."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    driver, device = _ask_the_driver("driver_version"), torch.device("cuda")
    if is_hidden or not (driver or torch.cuda.device_count()):
        return None
    if not (failure := kernel_failure(device)):
        return None
    advice, remedy = _advice(device, driver, _ask_the_driver("compute_cap"))
    return f"torch {torch.__version__} cannot use the GPU ({failure}). {advice}", remedy


def _advice(device: torch.device, driver: Version, card: Version) -> tuple[str, str]:
    if driver and driver < OLDEST_DRIVER[12]:
        return f"Update the NVIDIA driver from {driver[0]} to {OLDEST_DRIVER[13][0]} or newer.", ""
    if not card or _suits(device, driver):
        return f"See in nvidia-smi whether it is busy or faulty. {TO_HIDE_IT}", ""
    builds = [b for b in BUILDS if b.cards[0] <= card <= b.cards[1] and b.driver <= driver]
    hardware = f"compute capability {_dotted(card)} and driver {driver[0]}"
    if not builds:
        return f"No build of it is known for {hardware}. {TO_HIDE_IT}", ""
    installed = _numbers(torch.__version__.partition("+")[0])
    same = [build for build in builds if build.releases[0] <= installed[:2] <= build.releases[1]]
    build = same[0] if same else max(builds, key=lambda build: build.releases[1])
    wanted = f"torch=={_dotted(installed if same else (*build.releases[1], 0))}"
    index = f"https://download.pytorch.org/whl/{build.index}"
    return f"Its {build.index} build suits {hardware}.", python_command(
        "pip", "install", "--force-reinstall", wanted, "torchvision", "--index-url", index
    )


def _suits(device: torch.device, driver: Version) -> bool:
    """Whether the installed build does, so that another would not help."""
    if torch.cuda.is_available():
        return is_built_for(device)
    oldest = torch.version.cuda and OLDEST_DRIVER.get(_numbers(torch.version.cuda)[0])
    return isinstance(oldest, tuple) and oldest <= driver


def _ask_the_driver(field: str) -> Version:
    """The highest among the cards, since CUDA puts the best one first. Empty without an answer."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError):
        answer = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
        return max(map(_numbers, answer.stdout.split()), default=())
    return ()


def _numbers(version: str) -> Version:
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))
