"""A change in one corner of a photo shows most in that corner of the grid, or the user is told."""

import pytest
import torch
from torch import nn

import captionbench as cb
from builders import extract_features
from captionbench.core.registry import Registry
from captionbench.datasets.table import read_dataset
from captionbench.encoders.settings import ExtractSettings
from captionbench.features import extraction

WARNING = "are not a map of the photo"


class Patches(nn.Module):
    def __init__(self, arrange):
        super().__init__()
        self.embed, self.arrange = nn.Conv2d(3, 8, 8, 8), arrange

    def forward(self, images):
        return self.arrange(self.embed(images))


def tokens(feature_map):
    return feature_map.flatten(2).mT


def queries(feature_map):
    weights = torch.rand(64, 64, generator=torch.Generator().manual_seed(0))
    return weights @ tokens(feature_map)


@pytest.fixture
def extract(tmp_path, capsys):
    cb.write_demo(tmp_path / "data", {"train": 2, "val": 2, "test": 2})
    images = read_dataset(tmp_path / "data").images

    def run(name, size="auto"):
        settings = ExtractSettings("random", size=size, precision="fp32")
        extract_features(name, tmp_path / "data", images, tmp_path / "f.h5", settings)
        cache = cb.FeatureCache(tmp_path / "f.h5")
        return capsys.readouterr().err, cache.read("regions", cache.image_ids)

    with Registry.undone_afterwards():
        yield run


def plug_in(arrange):
    cb.register_encoder("mine")(lambda: (Patches(arrange), cb.Preprocessing(64)))
    return "mine"


@pytest.mark.parametrize(
    ("arrange", "is_a_map"),
    [
        pytest.param(lambda x: x, True, id="map"),
        pytest.param(lambda x: x[:, :, ::2], True, id="oblong"),
        pytest.param(lambda x: torch.cat([queries(x)[:, :5], tokens(x)], 1), True, id="prefix"),
        pytest.param(lambda x: x.mean((2, 3)), True, id="vector"),
        pytest.param(queries, False, id="queries"),
        pytest.param(lambda x: torch.cat([tokens(x), queries(x)[:, :4]], 1), False, id="suffix"),
        pytest.param(lambda x: x.mT, False, id="column by column"),
        pytest.param(lambda x: x.flip(2), False, id="upside down"),
        pytest.param(lambda x: x.permute(0, 2, 3, 1), False, id="channels last"),
        pytest.param(torch.ones_like, False, id="blind"),
    ],
)
def test_regions_that_are_no_map_are_told_of(extract, arrange, is_a_map):
    assert extract(plug_in(arrange))[0].count(f"mine {WARNING}") == (not is_a_map)


@pytest.mark.parametrize(
    ("name", "size"),
    [("resnet18", 128), ("test_vit", 64), ("test_mambaout", 128), ("squeezenet1_0", 128)],
)
def test_the_libraries_networks_pass(extract, name, size):
    assert WARNING not in extract(name, size)[0]


def test_the_check_moves_no_random_numbers_and_no_features(extract, monkeypatch):
    name, outcomes = plug_in(lambda x: x + torch.rand_like(x)), []
    for check in (extraction.check_corners, lambda *_: None):
        monkeypatch.setattr(extraction, "check_corners", check)
        torch.manual_seed(0)
        said, regions = extract(name)
        assert WARNING not in said
        outcomes.append((regions.tobytes(), torch.get_rng_state().tolist()))
    assert outcomes[0] == outcomes[1]
