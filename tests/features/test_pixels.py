"""Large photos are decoded once for all encoders that take them alike."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import captionbench as cb
from captionbench.core.storage import file_digest
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.views import with_views
from captionbench.features import pixels
from captionbench.features.pixels import PixelReader
from projects import FIRST, NO_JAVA

USUAL = cb.Preprocessing(32)


@pytest.fixture
def root(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(200, 300, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "large.jpg")
    Image.fromarray(noise[:40, :40]).save(tmp_path / "small.jpg")
    return tmp_path


@pytest.fixture
def photos(root):
    return [ImageFile(name, name, file_digest(root / name)) for name in ("large.jpg", "small.jpg")]


@pytest.mark.parametrize("resize", ["squash", "pad"])
@pytest.mark.parametrize(
    "change", [{}, {"mean": (0, 0, 0)}, {"std": (1, 1, 1)}, {"size": 33}, {"resize": "crop"},
               {"interpolation": "bicubic"}],
)  # fmt: skip
def test_kept_pixels_serve_just_those_that_would_decode_the_same(root, photos, resize, change):
    first, images = replace(USUAL, resize=resize), with_views(photos, "mirror")
    second = replace(first, **change)
    before = list(map(PixelReader(first, root, root / "kept"), images))
    expected = list(map(PixelReader(second, root), images))
    reader = PixelReader(second, root, root / "kept")
    assert all(map(torch.equal, map(reader, images), expected))
    large = {image.sha256 for image in images[::2]}
    assert set(reader.spared) == (large if torch.equal(before[0], expected[0]) else set())


def test_a_damaged_copy_is_made_again(root, photos):
    expected = PixelReader(USUAL, root, root / "kept")(photos[0])
    (file,) = root.glob("kept/*/*")
    whole = file.read_bytes()
    flipped = whole[:1500] + bytes([whole[1500] ^ 1]) + whole[1501:]
    for damaged in (b"", whole[:2000], flipped):
        file.write_bytes(damaged)
        reader = PixelReader(USUAL, root, root / "kept")
        assert torch.equal(reader(photos[0]), expected)
        assert not reader.spared
        assert torch.equal(reader(photos[0]), expected)
        assert reader.spared


def test_a_run_shares_them_between_encoders_and_its_features_stay_the_same(tmp_path, monkeypatch):
    def run(out):
        decoded.clear()
        cb.run(
            "photos",
            [FIRST, "coarse"],
            "nic",
            out=out,
            extract={"weights": "random", "size": 64},
            variants={"coarse": {"encoder": FIRST, "extract": {"grid": 1}}},
            model={"hidden_size": 8},
            train={"epochs": 1},
            score={"metrics": "cider"},
        )
        cache = cb.FeatureCache(tmp_path / out / "data/compare/features/coarse.h5")
        return len(decoded), cache.row_digests()

    decoded, decode = [], PixelReader._decoded
    monkeypatch.setattr(PixelReader, "_decoded", lambda *a: decoded.append(a) or decode(*a))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    cb.write_demo(tmp_path / "photos", {"train": 8, "val": 2, "test": 2})
    times, features = run("small")
    monkeypatch.setattr(pixels, "LEAST_FILE_BYTES_PER_PIXEL", 0)
    assert run("large") == (times - 12, features)
