"""How many photos go through the network when one is added, and that the checks still bite."""

import numpy as np
import pytest
import torch
from torch import nn

import captionbench as cb
from captionbench.core.runtime import AUTO_PRECISION, RuntimeSettings
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.registry import ENCODERS
from captionbench.features.extraction import extract_with
from data_folders import read

SEEN = []  # The size of each batch, by whichever copy of the network.


class Counting(nn.Sequential):
    """With a batch norm to fold and a convolution to replace, each of which takes a trial."""

    def __init__(self, flaw):
        wide = nn.Conv2d(256, 256, 3, padding=1)
        super().__init__(nn.Conv2d(3, 256, 8, 8), nn.BatchNorm2d(256), nn.ReLU(), wide)
        self.flaw = flaw

    def forward(self, images):
        SEEN.append(len(images))
        return self.flaw(super().forward(images))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("passes")
    cb.write_demo(folder, {"train": 10, "val": 2, "test": 2})
    return folder, read(folder).images


@pytest.fixture
def extract(photos, tmp_path, monkeypatch):
    """Each call has one photo more than the last, and all the earlier files."""
    monkeypatch.setenv(AUTO_PRECISION, "bf16")
    (root, images), files = photos, []

    def extracted(precision, flaw=lambda maps: maps):
        cb.register_encoder("counting")(lambda: (Counting(flaw), cb.Preprocessing(64)))
        encoder, path = load_encoder("counting"), tmp_path / f"{len(files)}.h5"
        SEEN.clear()
        wanted = images[: 10 + len(files)]
        extract_with(encoder, root, wanted, path, precision, RuntimeSettings("cpu"), None, files)
        files.append(cb.FeatureCache(path))
        return files[-1]

    with ENCODERS.undone_afterwards():
        yield extracted


def wrong_in_bf16(maps):
    return -maps if maps.dtype == torch.bfloat16 else maps


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_each_new_photo_takes_eight_passes_at_most(extract, precision):
    first = extract(precision)
    for _ in range(3):
        latest = extract(precision)
        assert sum(SEEN) <= 8
    assert latest.record == first.record
    rows = [cache.read("regions", first.image_ids) for cache in (first, latest)]
    assert np.array_equal(*rows)


def test_what_the_checks_found_is_kept_without_repeating_them(extract, capsys):
    def flaw(maps):
        return wrong_in_bf16(maps).flip(3)

    extract("auto", flaw)
    capsys.readouterr()
    record = extract("auto", flaw).record
    assert sum(SEEN) <= 8
    assert (record["precision"], record["no_maps"]) == ("fp32", "corners")
    assert "not a map of the photo" in capsys.readouterr().err


def test_a_precision_that_was_asked_for_has_passed_no_check(extract):
    assert extract("bf16", wrong_in_bf16).record["precision"] == "bf16"
    assert extract("auto", wrong_in_bf16).record["precision"] == "fp32"


def test_an_encoder_that_has_changed_is_checked_anew(extract, capsys):
    assert extract("auto").record["precision"] == "bf16"
    record = extract("auto", lambda maps: wrong_in_bf16(maps).flip(3)).record
    assert (record["precision"], record["no_maps"]) == ("fp32", "corners")
    assert capsys.readouterr().err.count("now gives other features") == 1
