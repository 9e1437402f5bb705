"""Nothing that comes of a changed photo is kept under the digest of the one that it replaced."""

import tarfile

import numpy as np
import pytest
import tifffile

import captionbench as cb
from captionbench.captioning import ready_made
from captionbench.datasets.demo import write_demo
from captionbench.datasets.photos import open_photo
from captionbench.experiment.steps.extract import Extract
from captionbench.experiment.steps.finetune import Finetune
from captionbench.experiment.steps.photos import PhotoFiles
from captionbench.experiment.store.keeping import Store
from captionbench.features import pixels
from captionbench.features.cache import FeatureCache
from captionbench.scoring.scorer import Scorer
from data_folders import NAMES, read, write_photos
from hub_models import save_model
from projects import FIRST, NO_JAVA

TINY = {
    "extract": {"weights": "random", "size": 32, "views": "mirror"},
    "model": {"hidden_size": 8},
    "train": {"epochs": 1},
    "score": {"metrics": "cider"},
}
PLUGIN = """
import captionbench as cb

@cb.register_metric("bytes")
class Bytes(cb.Metric):
    needs_photos = True

    def statistics(self, captions):
        return [len(photo.read_bytes()) for photo in captions.photos]
"""


@pytest.fixture
def splits(tmp_path, monkeypatch):
    """Each one's photos."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    monkeypatch.setattr("captionbench.scoring.photo_match.user_cache_path", tmp_path.joinpath)
    write_demo(tmp_path / "photos", {"train": 12, "val": 2, "test": 2})
    dataset = read(tmp_path / "photos")
    paths = {image.id: tmp_path / "photos" / image.path for image in dataset.images}
    return {split: [paths[name] for name in own] for split, own in dataset.captions.items()}


def refused(monkeypatch, moment, photo, other, run):
    """`photo` becomes `other` when the function `moment` is called, and is put back afterwards."""
    original, before = getattr(*moment), photo.read_bytes()

    def changing(*arguments, **options):
        photo.write_bytes(other.read_bytes())
        return original(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(*moment, changing)
        with pytest.raises(cb.UserError, match=f"{photo.name} is not the photo .* Run again"):
            run()
    photo.write_bytes(before)


def test_extraction_stops_and_then_goes_on_to_the_right_features(splits, monkeypatch, tmp_path):
    def run(out="run"):
        cb.run("photos", FIRST, "nic", out=out, **TINY)
        return FeatureCache(tmp_path / out / f"data/run/features/{FIRST}.h5").row_digests()

    monkeypatch.setattr(pixels, "LEAST_FILE_BYTES_PER_PIXEL", 0)
    last = max(photo for own in splits.values() for photo in own)
    refused(monkeypatch, (Extract, "make"), last, splits["val"][0], run)
    assert run() == run("fresh")


def test_fine_tuning_stops(splits, monkeypatch):
    def run():
        cb.run("photos", FIRST, "nic", finetune={"decoders": ["nic"], "epochs": 1}, **TINY)

    refused(monkeypatch, (Finetune, "make"), *splits["train"][:2], run)


@pytest.mark.parametrize("reader", ["captioner", "photo_match:clip", "bytes"])
def test_captioners_and_metrics_that_see_the_photo_stop(splits, monkeypatch, tmp_path, reader):
    (tmp_path / "metric.py").write_text(PLUGIN)
    save_model(kind := "clip" if "clip" in reader else "blip", kind)
    (tmp_path / "theirs.csv").write_text(
        "image,caption\n" + "".join(f"{photo.name},a star\n" for photo in splits["test"])
    )
    row, metrics, moment = {"captions": "theirs.csv"}, reader, (Scorer, "score")
    if reader == "captioner":
        row, metrics = {"captioner": "blip", "max_tokens": 2}, "cider"
        moment = (ready_made, "ReadyCaptioner")

    def run():
        options = {"variants": {"theirs": row}, "score": {"metrics": metrics}}
        cb.run("photos", [], [], plugins=["metric.py"], **options)

    refused(monkeypatch, moment, *splits["test"], run)


def test_a_changed_shard_leaves_no_photo_in_the_store(tmp_path):
    def pack(first):
        write_photos(tmp_path / "loose", NAMES, first)
        for name in NAMES:
            (tmp_path / "loose" / name).with_suffix(".txt").write_text("a red field")
        with tarfile.open(tmp_path / "data/a.tar", "w") as archive:
            archive.add(tmp_path / "loose", "")

    (tmp_path / "data").mkdir()
    pack(0)
    photos = PhotoFiles(
        read(tmp_path / "data").images, tmp_path / "data", Store(tmp_path / "store")
    )
    pack(1)
    with pytest.raises(cb.UserError, match=r"a\.tar.p0\.jpg is not the photo"):
        photos[next(iter(photos))]
    pack(0)
    assert [open_photo(photo).width for photo in photos.values()] == list(range(16, 24))


def test_a_deep_photo_is_checked_too(tmp_path):
    for n in range(8):
        tifffile.imwrite(tmp_path / f"{n}.tif", np.full((8, 8), 500 * n, np.uint16))
        (tmp_path / f"{n}.txt").write_text("a grey field")
    photo = PhotoFiles(read(tmp_path).images, tmp_path, None)["1.tif"]
    tifffile.imwrite(photo, np.full((8, 8), 1000, np.uint16))
    with pytest.raises(cb.UserError, match="is not the photo"):
        open_photo(photo)
