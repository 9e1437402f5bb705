import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from builders import extract_features
from captionbench import FeatureCache, UserError, write_demo
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.table import read_dataset
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.features import cache
from captionbench.features.cache import write_cache


def batch(count, value=1.0):
    return np.full((count, 2, 3), value, np.float16), np.ones((count, 5), np.float16)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.data())
def test_any_rows_come_back_in_the_order_asked(tmp_path_factory, batch_sizes, data):
    count = sum(batch_sizes)
    random = np.random.default_rng(count)
    regions = random.normal(size=(count, 4, 3)).astype(np.float16)
    pooled = random.normal(size=(count, 5)).astype(np.float16)
    ids = [f"phôto {n}.jpg" for n in range(count)]
    ends = np.cumsum(batch_sizes)[:-1]
    path = tmp_path_factory.mktemp("cache") / "features.h5"
    write_cache(path, ids, {}, zip(np.split(regions, ends), np.split(pooled, ends), strict=True))

    rows = data.draw(st.lists(st.integers(0, count - 1)))
    wanted, reader = [ids[row] for row in rows], FeatureCache(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "BYTES_PER_READ", data.draw(st.sampled_from([1, 60, 10**6])))
        np.testing.assert_array_equal(reader.read("regions", wanted), regions[rows])
        np.testing.assert_array_equal(reader.read("pooled", wanted), pooled[rows])
        means = regions[rows].astype(float).mean(axis=1)
        np.testing.assert_allclose(reader.read("region_mean", wanted), means, atol=2e-3)


def test_overflow_is_an_error_that_leaves_the_old_file(tmp_path):
    path = tmp_path / "features.h5"
    write_cache(path, ["old"], {}, [batch(1)])
    with pytest.raises(UserError, match="vgg gives for c overflow half precision"):
        write_cache(path, ["a", "b", "c"], {"encoder": "vgg"}, [batch(2), batch(1, np.inf)])
    assert list(tmp_path.iterdir()) == [path]
    assert FeatureCache(path).image_ids == ["old"]


def test_a_disk_that_is_too_small_stops_it_at_the_first_batch(tmp_path):
    images = shutil.disk_usage(tmp_path).total // 2**25 + 1
    huge = np.broadcast_to(np.float16(1), (1, 2**12, 2**12))
    with pytest.raises(UserError, match=r"vgg needs about [\d,.]+ GB.*lower extract\.grid"):
        write_cache(tmp_path / "f.h5", ["a"] * images, {"encoder": "vgg"}, [(huge, huge[:, 0])])
    assert not list(tmp_path.iterdir())


def test_wrong_files_are_refused(tmp_path):
    path = tmp_path / "features.h5"
    write_cache(path, ["a"], {}, [batch(1)])
    with pytest.raises(UserError, match="no features for b"):
        FeatureCache(path).read("pooled", ["b"])
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 2
    with pytest.raises(UserError, match=r"version 2.*Upgrade"):
        FeatureCache(path)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(UserError, match=r"features\.h5 cannot be read"):
        FeatureCache(path)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_row_holds_the_features_of_its_own_photo(tmp_path, device):
    write_demo(tmp_path, {"train": 66, "val": 2, "test": 2})
    images = read_dataset(tmp_path).images
    settings = ExtractSettings(weights="random", size=64)
    path = tmp_path / "features.h5"
    extract_features("test_resnet", tmp_path, images, path, settings, RuntimeSettings(device, 3))

    encoder = load_encoder("test_resnet", settings)
    pixels = torch.stack([encoder.preprocessing.load(tmp_path / image.path) for image in images])
    plain = encoder.backbone(encoder.preprocessing.normalise(pixels))
    with h5py.File(path) as file:
        assert list(file["image_ids"].asstr()) == [image.id for image in images]
        for name, expected in zip(("regions", "pooled"), plain, strict=True):
            assert file[name].dtype == np.float16
            errors = (torch.from_numpy(file[name][:]) - expected).flatten(1).norm(dim=1)
            assert (errors < 0.03 * expected.flatten(1).norm(dim=1)).all()
    record = FeatureCache(path).record
    assert (record["weights"], record["preprocessing"]["size"]) == ("random", 64)


def test_running_out_of_memory_halves_the_batch_and_loses_no_photo(tmp_path, monkeypatch, capsys):
    write_demo(tmp_path, {"train": 15, "val": 2, "test": 2})
    images = read_dataset(tmp_path).images
    settings = ExtractSettings(weights="random", size=64, precision="fp32")
    encode = FastEncoder.__call__

    def extract_with_room_for(most):
        def limited(self, pixels):
            if len(pixels) > most:
                torch.empty(2**50, dtype=torch.uint8)
            return encode(self, pixels)

        monkeypatch.setattr(FastEncoder, "__call__", limited)
        path = tmp_path / f"{most}.h5"
        extract_features("test_resnet", tmp_path, images, path, settings, RuntimeSettings("cpu"))
        return FeatureCache(path).read("regions", [image.id for image in images])

    np.testing.assert_allclose(extract_with_room_for(3), extract_with_room_for(8), 2e-3, 1e-4)
    assert capsys.readouterr().err.count("ran out of memory") == 2
    with pytest.raises(UserError, match=r"One image does not fit.*extract\.size"):
        extract_with_room_for(0)


def test_extraction_and_training_import_without_dvc_or_the_scorers():
    code = (
        "import sys\n"
        "absent = ['dvc', 'pycocoevalcap', 'spacy', 'pydantic', 'ruamel']\n"
        "sys.modules.update(dict.fromkeys(absent))\n"
        "import captionbench.features.extraction, captionbench.training.loop"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
