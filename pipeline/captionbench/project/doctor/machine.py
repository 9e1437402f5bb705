"""The programs and the device that every project needs."""

import os
import platform
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from captionbench import __version__
from captionbench.core.installation import (
    EXTRA_PACKAGES,
    LIBRARY,
    as_command,
    in_virtual_environment,
    python_command,
    setup_command,
)
from captionbench.scoring.tools import available_tools

INSTALL_GIT = {"Darwin": "xcode-select --install", "Windows": "winget install Git.Git"}
EXTRA_MODULES = dict(
    zip(
        EXTRA_PACKAGES, ("distributed", "transformers", "openvino", "pretrainedmodels"), strict=True
    )
)


@dataclass(frozen=True)
class Check:
    """`remedy` is a command. It is empty where the finding itself says what to change."""

    name: str
    ok: bool
    finding: str
    remedy: str = ""


def check_machine() -> Iterator[Check]:
    extras = ", ".join(name for name, module in EXTRA_MODULES.items() if find_spec(module))
    versions = f"{__version__} on Python {platform.python_version()}"
    yield Check("Package", True, f"{versions}, in {LIBRARY}; extras: {extras or 'none'}")
    if git := shutil.which("git"):
        yield Check("git", True, git)
    else:
        remedy = INSTALL_GIT.get(platform.system(), "sudo apt install git")
        yield Check("git", False, "It is not on PATH, and DVC's experiments need it.", remedy)
    yield _dvc()
    yield from _scorers()
    yield _device()


def _dvc() -> Check:
    """It starts the stages with the `python` on PATH."""
    scripts, found = Path(sysconfig.get_path("scripts")), shutil.which("dvc")
    python = shutil.which("python")
    if found and python and Path(python).parent == Path(sys.executable).parent:
        return Check("DVC", True, found)
    if (activate := scripts / "activate").is_file():
        remedy = as_command(activate) if os.name == "nt" else as_command("source", activate)
    else:
        remedy = (
            f'set "PATH={scripts};%PATH%"'
            if os.name == "nt"
            else f'export PATH={as_command(scripts)}:"$PATH"'
        )
    return Check("DVC", False, "The dvc and python on PATH are not this installation's.", remedy)


def _scorers() -> Iterator[Check]:
    tools, can_fetch = available_tools(), in_virtual_environment()
    if tools.java:
        yield Check("Java", True, str(tools.java))
    else:
        remedy = setup_command() if can_fetch else "sudo apt install default-jre-headless"
        yield Check("Java", False, "None runs, so METEOR and the PTB tokenizer are absent.", remedy)
    if tools.parser:
        yield Check("Parser", True, tools.parser)
    else:
        remedy = (
            setup_command() if can_fetch else python_command("spacy", "download", "en_core_web_sm")
        )
        yield Check(
            "Parser", False, "spaCy's en_core_web_sm is missing, so SPICE is absent.", remedy
        )


def _device() -> Check:
    import torch

    from captionbench.core.hardware import pick_device, pick_precision
    from captionbench.features.extraction import device_name
    from captionbench.project.doctor.gpu import gpu_gap

    if gap := gpu_gap():
        return Check("Device", False, *gap)
    device = pick_device()
    finding = f"{device_name(device)}, in {pick_precision(device)}; torch {torch.__version__}"
    return Check("Device", True, finding)
