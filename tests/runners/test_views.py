"""`extract.views`: flipped and turned photos in the cache, and training on them."""

import numpy as np
import pytest
import torch
from PIL import Image

import captionbench as cb
from builders import extract_features
from captionbench.core.storage import file_digest
from captionbench.datasets.demo import write_demo
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.cache import FeatureCache
from captionbench.training.batching import Examples
from projects import FIRST, NO_JAVA, work


def test_the_views_are_the_features_of_the_photos_eight_symmetries(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(48, 80, 3), dtype=np.uint8)
    turned = [np.rot90(side, n) for side in (pixels, pixels[:, ::-1]) for n in range(4)]
    names = [f"{n}.png" for n in range(8)]
    for name, values in zip(names, turned, strict=True):
        Image.fromarray(values).save(tmp_path / name)
    images = [ImageFile(name, name, file_digest(tmp_path / name)) for name in names]

    def features(photos, views):
        settings = ExtractSettings("random", size=64, precision="fp32", views=views)
        extract_features(FIRST, tmp_path, photos, tmp_path / f"{views}.h5", settings)
        cache = FeatureCache(tmp_path / f"{views}.h5")
        return torch.from_numpy(cache.read("regions", cache.image_ids)).float().flatten(1)

    whole = features(images, "none")
    expected = {"mirror": [0, 4], "turns": [0, 1, 2, 3], "all": list(range(8))}
    for views, symmetries in expected.items():
        distances, nearest = torch.cdist(features(images[:1], views), whole).min(dim=1)
        assert sorted(nearest.tolist()) == symmetries
        assert distances.max() < 5e-3 * whole[0].norm()


def test_an_image_comes_once_an_epoch_in_one_of_its_own_views():
    captions = {str(number): ["a cat"] for number in range(5)}
    rows = torch.arange(4 * 5)[:, None]
    examples = Examples(rows, captions, build_vocabulary(["a cat"]), torch.device("cpu"))
    torch.manual_seed(0)
    seen = set()
    for epoch in range(40):
        batches = examples.image_batches(2, np.random.default_rng(epoch))
        drawn = torch.cat(list(examples.features_of(batches))).flatten()
        assert (drawn % 5).tolist() == np.concatenate(batches).tolist()
        seen |= set(drawn.tolist())
    assert seen == set(range(20))


def test_views_are_the_only_new_extraction_and_give_another_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    write_demo(tmp_path / "photos", {"train": 8, "val": 2, "test": 2})

    def run(views):
        extract = {"weights": "random", "size": 64, "views": views}
        tiny = {
            "model": {"hidden_size": 8},
            "train": {"epochs": 2},
            "score": {"metrics": "cider", "further_seeds": False},
        }
        best = cb.run("photos", FIRST, "nic", extract=extract, **tiny).best
        return best.model.decoder.output.weight, capsys.readouterr()

    plain, _ = run("none")
    mirrored, shown = run("mirror")
    assert "12 of 24 images are in an earlier file" in shown.out
    assert not torch.equal(plain, mirrored)
    again, shown = run("none")
    assert torch.equal(plain, again)
    assert work(shown.err.replace("\r", "\n")) == (0, [])
    with pytest.raises(cb.UserError, match=r"extract\.views"):
        run("flips")
