"""`doctor` and `runtime.device` on played machines: a card, its driver and a build of PyTorch."""

import shlex
import subprocess
import sys

import pytest
import torch

from captionbench.core import hardware
from captionbench.core.errors import UserError
from captionbench.core.hardware import kernel_failure, pick_device
from captionbench.project.doctor.machine import _device

KERNELS = {
    None: [],
    "12.4": [50, 60, 70, 75, 80, 86, 90],
    "12.8": [75, 80, 86, 90, 100, 120],
    "13.0": [75, 80, 86, 90, 100, 120],
}
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020)"


@pytest.fixture
def machine(monkeypatch):
    """Returns the list of the kernels that were tried on the GPU."""

    def play(release, cuda, card, driver, fault=None):
        tried, ones = [], torch.ones
        major, minor = map(int, card.split("."))
        starts = cuda is not None and driver >= {"12": 525, "13": 580}[cuda[:2]]

        def ones_on_the_gpu(*shape, device):
            tried.append(device)
            if cuda is None:
                raise AssertionError("Torch not compiled with CUDA enabled")
            if not starts:
                raise RuntimeError(f"{OLD_DRIVER}. Please update your GPU driver")
            if not any(cc // 10 == major and cc % 10 <= minor for cc in KERNELS[cuda]):
                raise RuntimeError(f"{NO_KERNEL}\nCUDA kernel errors might be asynchronous")
            if fault:
                raise RuntimeError(fault)
            return ones(*shape)

        def nvidia_smi(command, **_):
            if "compute_cap" in command[1] and driver < 510:
                raise subprocess.CalledProcessError(2, command)
            answer = card if "compute_cap" in command[1] else f"{driver}.86.05"
            return subprocess.CompletedProcess(command, 0, f"{answer}\n{answer}\n")

        monkeypatch.setattr(subprocess, "run", nvidia_smi)
        monkeypatch.setattr(torch, "ones", ones_on_the_gpu)
        monkeypatch.setattr(torch, "__version__", release)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        answers = {
            "is_available": starts,
            "device_count": 2 if cuda else 0,
            "get_device_capability": (major, minor),
            "get_device_name": "A card",
            "get_arch_list": [f"sm_{cc}" for cc in KERNELS[cuda]],
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        return tried

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    hardware._first_that_works.cache_clear()
    yield play
    hardware._first_that_works.cache_clear()


@pytest.mark.parametrize(
    ("played", "cause", "release", "index"),
    [
        (("2.14.1+cu130", "13.0", "6.1", 580), NO_KERNEL, "2.14.1", "cu126"),
        (("2.14.1+cu130", "13.0", "8.6", 535), OLD_DRIVER, "2.14.1", "cu126"),
        (("2.14.1+cpu", None, "8.9", 580), "not compiled with CUDA", "2.14.1", "cu130"),
        (("2.8.0+cpu", None, "8.9", 580), "not compiled with CUDA", "2.8.0", "cu128"),
        (("2.11.0+cu128", "12.8", "7.0", 570), NO_KERNEL, "2.11.0", "cu126"),
        # No build of the installed release suits these.
        (("2.6.0+cu124", "12.4", "12.0", 580), NO_KERNEL, "2.14.0", "cu130"),
        (("2.14.1+cu130", "13.0", "12.0", 570), OLD_DRIVER, "2.11.0", "cu128"),
        (("2.15.0+cu130", "13.0", "7.0", 580), NO_KERNEL, "2.14.0", "cu126"),
    ],
)
def test_doctor_names_a_build_that_exists_and_suits(machine, played, cause, release, index):
    machine(*played)
    check = _device()
    assert not check.ok
    assert cause in check.finding
    assert "\n" not in check.finding
    assert shlex.split(check.remedy, posix=sys.platform != "win32")[-4:] == [
        f"torch=={release}",
        "torchvision",
        "--index-url",
        f"https://download.pytorch.org/whl/{index}",
    ]


@pytest.mark.parametrize(
    ("played", "advice"),
    [
        (("2.14.1", "13.0", "7.5", 470), "Update the NVIDIA driver from 470 to 580"),
        (("2.14.1", "13.0", "3.5", 580), "No build of it is known for compute capability 3.5"),
        (("2.14.1", "13.0", "8.6", 580, "CUDA error: out of memory"), "whether it is busy"),
    ],
)
def test_doctor_names_no_build_where_none_would_help(machine, played, advice):
    machine(*played)
    check = _device()
    assert (check.ok, check.remedy) == (False, "")
    assert advice in check.finding


def test_doctor_approves_a_gpu_only_after_a_kernel_has_run(machine):
    tried = machine("2.14.1", "13.0", "8.9", 580)
    assert pick_device() == pick_device("cuda") == torch.device("cuda")
    assert not tried, "planning a run took memory on the GPU"
    check = _device()
    assert check.ok
    assert check.finding.startswith("A card, in bf16")
    assert tried == [torch.device("cuda")]


def test_a_gpu_that_the_user_hides_is_no_gap(machine, monkeypatch):
    machine("2.14.1+cpu", None, "3.5", 580)
    assert "set CUDA_VISIBLE_DEVICES=-1" in _device().finding
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert _device().ok


@pytest.mark.parametrize(
    ("card", "driver", "cause"), [("6.1", 580, NO_KERNEL), ("8.6", 535, OLD_DRIVER)]
)
def test_auto_passes_over_a_gpu_that_cannot_be_used(machine, card, driver, cause, capsys):
    machine("2.14.1", "13.0", card, driver)
    assert pick_device() == pick_device() == torch.device("cpu")
    (warning,) = capsys.readouterr().err.splitlines()
    assert f"({cause}), so the work runs on the CPU. Run `captionbench doctor`" in warning
    with pytest.raises(UserError, match="is 'cuda:1', but PyTorch cannot use that GPU"):
        pick_device("cuda:1")


def test_spread_starts_no_worker_for_a_gpu_that_cannot_be_used(machine):
    cluster = pytest.importorskip("captionbench.runners.cluster", reason="needs the extra `dask`")
    machine("2.14.1", "13.0", "6.1", 580)
    assert cluster._gpu_count("auto") == 0


def test_the_kernel_runs_on_a_real_device():
    assert kernel_failure(torch.device("cpu")) is None
    assert kernel_failure(torch.device("cuda:99"))
