import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

from captionbench import Preprocessing, UserError
from captionbench.core import hardware
from captionbench.encoders import fast
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.folding import fold_batch_norms, fold_gelus
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings

CPU = torch.device("cpu")
RECENT = pytest.mark.skipif(not timm.is_model("efficientvim_m1"), reason="this timm lacks it")


def random_encoder(name, **settings):
    encoder = load_encoder(name, ExtractSettings(weights="random", **settings))
    torch.manual_seed(0)
    for module in encoder.backbone.modules():
        if isinstance(module, nn.BatchNorm2d):  # fresh ones do nothing, and so hide faults
            for values in (module.weight, module.bias, module.running_mean, module.running_var):
                values.uniform_(0.5, 1)
    return encoder


def pixels_for(encoder, count=2):
    shape = (count, encoder.preprocessing.size, encoder.preprocessing.size, 3)
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("name", "settings", "region_shape", "pooled_width"),
    [
        ("resnet18", {}, (49, 512), 512),
        ("resnet18", {"size": 96}, (9, 512), 512),
        ("resnet18", {"grid": 3}, (9, 512), 512),
        ("mobilenetv3_small_050", {}, (49, 288), 1024),
        ("densenet121", {"size": 64}, (4, 1024), 1024),
        ("test_vit", {}, (49, 64), 64),
        ("test_vit", {"size": 64}, (16, 64), 64),
        ("test_mambaout", {"size": 64}, (4, 64), 256),  # channels last
        ("pit_ti_224", {}, (49, 256), 256),  # returns only its class token
        pytest.param("efficientvim_m1", {}, (16, 320), 960, marks=RECENT),  # has several outputs
        ("vit_wee_patch16_reg1_gap_256", {"size": 64}, (16, 256), 256),  # a register token
        ("efficientnet_b0.IMAGENET1K_V1", {"size": 64}, (4, 1280), 1280),
        ("swin_t", {"size": 64}, (4, 768), 768),
        pytest.param("vit_b_32", {"size": 96}, (9, 768), 768, marks=pytest.mark.slow),
        pytest.param("maxvit_t", {}, (49, 512), 512, marks=pytest.mark.slow),
        pytest.param("inception_v3.IMAGENET1K_V1", {}, (49, 2048), 2048, marks=pytest.mark.slow),
    ],
)
def test_the_fast_path_has_the_right_shape_and_equals_plain_fp32(
    name, settings, region_shape, pooled_width
):
    encoder = random_encoder(name, **settings)
    pixels = pixels_for(encoder)
    plain = encoder.backbone(encoder.preprocessing.normalise(pixels).contiguous())
    regions, pooled = FastEncoder(encoder, pixels, CPU, "fp32")(pixels)
    assert (regions.shape[1:], pooled.shape[1]) == (region_shape, pooled_width)
    for got, expected in zip((regions, pooled), plain, strict=True):
        assert (got - expected).norm() < 1e-3 * expected.norm()


def test_class_tokens_are_not_regions():
    encoder = random_encoder("test_vit", size=64)
    images = encoder.preprocessing.normalise(pixels_for(encoder))
    tokens = encoder.backbone.network.forward_features(images)
    torch.testing.assert_close(encoder.backbone(images)[0], tokens[:, 1:])


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv3_small_050"])
def test_folding_leaves_no_batch_norm(name):
    folded = fold_batch_norms(random_encoder(name).backbone, torch.randn(1, 3, 64, 64))
    assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())


@pytest.mark.parametrize("has_second_reader", [False, True])
def test_a_tanh_gelu_is_folded_only_where_that_changes_nothing(has_second_reader):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.gelu = nn.Linear(8, 8), nn.GELU("tanh")

        def forward(self, values):
            hidden = self.linear(values)
            return (self.gelu(hidden) + has_second_reader * hidden,)

    network, values = Network().requires_grad_(False), torch.randn(2, 5, 8)
    folded = fold_gelus(network, values)
    torch.testing.assert_close(folded(values), network(values))
    can_fold = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    assert isinstance(folded.gelu, nn.Identity) == (can_fold and not has_second_reader)


def test_folding_is_dropped_when_the_convolution_has_a_second_reader():
    class Branching(nn.Sequential):
        def forward(self, images):
            convolved = self[0](images)
            return (self[1](convolved) + convolved,)

    network = Branching(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4)).eval()
    network[1].running_mean += 1
    assert fold_batch_norms(network, torch.randn(1, 3, 4, 4)) is network


@pytest.mark.parametrize(
    ("has_bf16", "least_cosine", "precision"),
    [(False, 0.99, "fp32"), (True, 0.99, "bf16"), (True, 1.01, "fp32")],
)
def test_bf16_is_used_only_where_native_and_faithful(
    monkeypatch, has_bf16, least_cosine, precision
):
    monkeypatch.setattr(hardware, "cpu_has_bf16", lambda: has_bf16)
    monkeypatch.setattr(fast, "LEAST_COSINE_TO_FP32", least_cosine)
    encoder = random_encoder("test_resnet", size=64)
    pixels = pixels_for(encoder)
    plain = encoder.backbone(encoder.preprocessing.normalise(pixels))[0]
    chosen = FastEncoder(encoder, pixels, CPU)
    assert chosen.precision == precision
    assert F.cosine_similarity(chosen(pixels)[0].flatten(1), plain.flatten(1)).min() > 0.99


def test_the_encoders_own_normalisation_is_used():
    white = torch.full((1, 1, 1, 3), 255, dtype=torch.uint8)
    for name, red in (("resnet18", (1 - 0.485) / 0.229), ("test_vit", 1.0)):
        assert random_encoder(name).preprocessing.normalise(white)[0, 0] == pytest.approx(red)


@pytest.mark.parametrize(
    ("resize", "keeps_edge", "corner"),
    [("squash", True, [255, 0, 0]), ("pad", True, [51] * 3), ("crop", False, [0, 0, 255])],
)
def test_ways_to_resize(tmp_path, resize, keeps_edge, corner):
    photo = Image.new("RGB", (200, 100), "blue")
    photo.paste("red", (0, 0, 30, 100))
    photo.save(tmp_path / "wide.png")
    preprocessing = Preprocessing(32, resize, "bicubic", (0.2,) * 3, (1,) * 3)
    pixels = np.asarray(preprocessing.load(tmp_path / "wide.png"))
    assert pixels.shape == (32, 32, 3)
    assert (pixels[16, 0, 0] == 255) == keeps_edge
    assert pixels[0, 0].tolist() == corner


def test_a_size_that_the_network_cannot_take_is_named():
    with pytest.raises(UserError, match=r"alexnet cannot run on images of 32 pixels"):
        FastEncoder(encoder := random_encoder("alexnet", size=32), pixels_for(encoder), CPU)
