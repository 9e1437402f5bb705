import pytest
import torch
import torch.nn.functional as F

from captionbench import write_demo
from captionbench.encoders.catalogue import CATALOGUE, TOP5_ERROR
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.registry import origin_of, source_module
from captionbench.encoders.settings import ExtractSettings

EVERY_NAME = [
    pytest.param(name, marks=[pytest.mark.slow] if listed.parameters > 30e6 else [])
    for name, listed in CATALOGUE.items()
]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_demo(folder, {"train": 2})
    return sorted(folder.rglob("*.jpg"))


@pytest.mark.parametrize("name", EVERY_NAME)
def test_each_backbone_is_as_listed_and_its_fast_path_agrees_with_plain_fp32(name, photos):
    listed, encoder = CATALOGUE[name], load_encoder(name, ExtractSettings("random", grid=64))
    assert encoder.record["parameters"] == listed.parameters
    assert encoder.preprocessing.size == listed.size
    pixels = torch.stack([encoder.preprocessing.load(photo) for photo in photos])
    plain = encoder.backbone(encoder.preprocessing.normalise(pixels).contiguous())
    fast = FastEncoder(encoder, pixels, torch.device("cpu"))
    regions, pooled = (part.half().float() for part in fast(pixels))
    assert regions.shape == (2, listed.side**2, listed.width)
    assert pooled.shape == (2, listed.pooled_width)
    for got, expected in zip((regions, pooled), plain, strict=True):
        assert got.isfinite().all()
        assert not torch.equal(got[0], got[1])
        least = 0.9999 if fast.precision == "fp32" else 0.99
        assert F.cosine_similarity(got.flatten(1), expected.flatten(1)).min() > least


def test_each_has_weights_with_an_address_and_a_published_error():
    assert len(CATALOGUE) == 28
    for name in CATALOGUE:
        source, model = origin_of(name)
        assert source_module(source).address(model).startswith("https://")
        assert source == "torchvision" or model in TOP5_ERROR


def test_the_pooled_vector_of_vgg16_is_fc7():
    from torchvision.models import vgg16

    encoder = load_encoder("vgg16", ExtractSettings("random"))
    with torch.device("meta"):
        original = vgg16().eval()
    weights = zip(original.state_dict().items(), encoder.backbone.parameters(), strict=True)
    original.load_state_dict({k: ours.view(v.shape) for (k, v), ours in weights}, assign=True)
    images = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    fc7 = original.classifier[:5](original.features(images).flatten(1))
    torch.testing.assert_close(encoder.backbone(images)[1], fc7)
