import gc
import os
import subprocess
import sys
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from captionbench import Preprocessing, UserError
from captionbench.core.hardware import cpu_has_vnni
from captionbench.core.runtime import AUTO_PRECISION
from captionbench.encoders import fast
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import Encoder, load_encoder
from captionbench.encoders.openvino_network import can_run_on, converted
from captionbench.encoders.settings import ExtractSettings
from captionbench.encoders.sources.plugins import PluginBackbone

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(not can_run_on(CPU), reason="needs an x86 CPU and [openvino]")
PIXELS = torch.randint(
    256, (3, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
)


def encoder_of(*layers):
    backbone = PluginBackbone(nn.Sequential(*layers), 7).eval().requires_grad_(False)
    return Encoder(backbone, Preprocessing(32), {"encoder": "mine"})


def in_int8(graph):
    from captionbench.encoders.int8 import int8_network  # which needs OpenVINO

    return int8_network(graph)


def small_encoder():
    torch.manual_seed(0)
    return encoder_of(nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, 16, 3))


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize(("name", "size"), [("test_resnet", 64), ("test_vit", 160)])
def test_in_fp32_it_gives_pytorchs_features(name, size):
    encoder = load_encoder(name, ExtractSettings(weights="random", size=size))
    pixels = PIXELS.repeat_interleave(size // 32, 1).repeat_interleave(size // 32, 2)
    ours, plain = (FastEncoder(encoder, pixels[:1], CPU, "fp32", flag) for flag in (True, False))
    assert "openvino" in ours.record
    assert "openvino" not in plain.record
    assert all(error(*pair) < 1e-4 for pair in zip(ours(pixels), plain(pixels), strict=True))


LAYERS = {
    "after a ReLU": lambda: nn.Sequential(nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 8, 3, 2, 1)),
    "signed and padded": lambda: nn.Conv2d(32, 8, (3, 5), padding=(2, 1), dilation=(2, 1)),
    "signed": lambda: nn.Conv2d(32, 8, 2, 2, bias=False),
    "on tokens": lambda: nn.Sequential(nn.Flatten(2), nn.Linear(144, 24)),
}


@pytest.mark.parametrize("has_vnni", [False, True][: 1 + torch.cpu._is_vnni_supported()])
@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_in_int8_is_off_by_its_rounding_alone(kind, has_vnni, monkeypatch):
    monkeypatch.setenv(AUTO_PRECISION, "fp32")
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: has_vnni)
    torch.manual_seed(0)
    layer = LAYERS[kind]().requires_grad_(False)
    # Of unlike sizes, as no one scale would suit them.
    values = torch.randn(3, 32, 12, 12) * torch.tensor([1, 1000, 0.1])[:, None, None, None]
    graph = converted(lambda maps: (layer(maps), maps), values[:1])
    found = in_int8(graph)(values)[0]
    assert all(1e-3 < error(*pair) < 0.025 for pair in zip(found, layer(values), strict=True))


def test_values_near_zero_do_not_drift_beside_a_huge_one(monkeypatch):
    monkeypatch.setenv(AUTO_PRECISION, "fp32")
    tokens, weights = torch.zeros(1, 4, 256), torch.ones(8, 256)
    tokens[..., 0], tokens[..., 1] = 255, -0.4
    graph = converted(lambda values: (F.linear(values, weights), values), tokens)
    assert in_int8(graph)(tokens)[0] == pytest.approx(254.6, abs=1.5)


def test_a_photos_features_in_int8_do_not_depend_on_other_photos():
    first, second = (FastEncoder(small_encoder(), part, CPU, "int8") for part in PIXELS.split(2))
    assert first.precision == second.precision == "int8"
    assert torch.equal(first(PIXELS)[0][1], second(PIXELS[1:2])[0][0])
    assert first(torch.zeros_like(PIXELS))[0].isfinite().all()


def test_a_network_that_int8_spoils_runs_in_floats_with_a_warning(capsys):
    encoder = small_encoder()
    first, _, second = encoder.backbone.network
    first.bias[0], second.weight[:, 0] = 1e5, 0  # a huge channel, which sets every step
    chosen = FastEncoder(encoder, PIXELS, CPU, "int8")
    assert (
        chosen.precision
        == FastEncoder(encoder, PIXELS, CPU).precision
        == chosen.record["precision"]
    )
    assert "mine is not run in int8, since the cosine" in capsys.readouterr().err


class Untraceable(nn.Module):
    def forward(self, maps):
        if torch.jit.is_tracing():
            raise NotImplementedError("no such operator")
        return maps


class ThroughNumpy(nn.Module):
    """A trace would keep its first photo's result for ever."""

    def forward(self, maps):
        return torch.from_numpy(maps.float().numpy().copy()).to(maps.dtype) + 0 * maps


@pytest.mark.parametrize("layer", [Untraceable, ThroughNumpy])
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_network_that_cannot_be_compiled_runs_on_pytorch(layer, precision, capsys):
    encoder = encoder_of(*small_encoder().backbone.network, layer())
    chosen = FastEncoder(encoder, PIXELS, CPU, precision, openvino=True)
    assert not chosen.on_openvino
    expected = encoder.backbone(encoder.preprocessing.normalise(PIXELS))
    assert error(chosen(PIXELS)[0], expected[0]) < 0.02
    assert ("not run in int8" in capsys.readouterr().err) == (precision == "int8")


def test_auto_is_never_int8():
    assert FastEncoder(small_encoder(), PIXELS, CPU, "auto", openvino=True).precision != "int8"


def test_int8_is_taken_unasked_only_if_it_is_as_close_as_bf16_must_be(monkeypatch, capsys):
    def precision(asked, openvino=True):
        return FastEncoder(small_encoder(), PIXELS, CPU, asked, openvino).precision

    assert (precision("fastest") == "int8") == cpu_has_vnni()
    assert precision("fastest", openvino=False) != "int8"
    with monkeypatch.context() as older_cpu:
        older_cpu.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
        assert precision("fastest") != "int8" == precision("int8")
    monkeypatch.setattr(fast, "LEAST_COSINE_TO_FP32", 1.0)
    assert (precision("fastest"), precision("int8")) == ("fp32", "int8")
    assert not capsys.readouterr().err


def test_int8_without_the_extra_or_on_a_gpu_is_an_error(monkeypatch):
    with pytest.raises(UserError, match=r"needs an x86 CPU.*Set extract.precision to auto"):
        FastEncoder(small_encoder(), PIXELS, torch.device("cuda"), "int8")
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(UserError, match=r"needs the extra \[openvino\].*pip install"):
        FastEncoder(small_encoder(), PIXELS, CPU, "int8")
    assert not FastEncoder(small_encoder(), PIXELS, CPU, openvino=True).on_openvino


def test_its_telemetry_client_is_never_loaded(tmp_path):
    """A stand-in for the client, which `import openvino` is first shown to load."""
    (tmp_path / "openvino_telemetry.py").write_text("print('loaded'); raise ImportError")
    ours = (
        "from captionbench.encoders.openvino_network import *\n"
        "from captionbench.encoders.int8 import int8_network\n"
        "photo = torch.ones(1, 3)\n"
        "int8_network(converted(lambda x: (x + 1, x * 2), photo))(photo)"
    )
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    bare, through_us = (
        subprocess.check_output([sys.executable, "-c", code], env=variables, text=True)
        for code in ("import openvino", ours)
    )
    assert "loaded" in bare
    assert through_us == ""


def test_the_weights_go_with_the_encoder():
    encoder = small_encoder()
    weights = weakref.ref(next(encoder.backbone.parameters()))
    converted(encoder.backbone, torch.ones(1, 3, 32, 32))
    del encoder
    gc.collect()
    assert weights() is None
