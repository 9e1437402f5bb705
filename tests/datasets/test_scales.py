"""In one data set, and for the models that are trained on it, one value is one shade."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import captionbench as cb
from captionbench.core.storage import file_digest
from captionbench.datasets.frames import write_frame
from captionbench.datasets.photos import known_together, open_photo
from captionbench.datasets.prepared import read_images, scales_of, write_images
from captionbench.datasets.scales import Scale, shared_scales
from captionbench.experiment.steps.photos import PhotoFiles
from data_folders import NAMES, SPLIT_OF, as_csv, read, warnings_of, write_photos
from projects import FIRST, NO_JAVA

BRIGHTEST = [2040, 2056, 1600, 1700, 1800, 1900, 2000, 9000]  # The last is a test photo's.


def scene(brightest, kind=np.uint16, factor=1):
    """1500, but for a bright stripe on the right."""
    values = np.full((32, 32), 1500)
    values[:, 28:] = brightest
    return (values * factor).astype(kind)


def write_scenes(folder, scenes):
    folder.mkdir(exist_ok=True)
    for name, values in zip(NAMES, scenes, strict=True):
        tifffile.imwrite(folder / f"{name}.tif", values)
    rows = [
        (f"{name}.tif", f"a field with {n} trees", SPLIT_OF[name]) for n, name in enumerate(NAMES)
    ]
    return read(folder, {"a.csv": as_csv([("image", "caption", "split"), *rows])})


def shades(photos):
    return {open_photo(photo).getpixel((0, 0))[0] for photo in photos}


@pytest.mark.parametrize(
    ("kind", "factor"), [(np.uint16, 1), (np.int16, 1), (np.float32, 1), (np.float32, 1 / 4096)]
)
def test_the_training_photos_set_the_scale_of_all(tmp_path, kind, factor):
    dataset = write_scenes(tmp_path, [scene(value, kind, factor) for value in BRIGHTEST])
    write_images(tmp_path / "images.json", dataset.images)
    assert read_images(tmp_path / "images.json") == dataset.images
    assert shades(PhotoFiles(dataset.images, tmp_path, None).values()) == {93}


def test_a_photo_has_another_digest_on_another_scale(tmp_path):
    wide = write_scenes(tmp_path / "wide", map(scene, BRIGHTEST))
    narrow = write_scenes(tmp_path / "narrow", map(scene, [2040, 2041, *BRIGHTEST[2:]]))
    assert wide.images[0].sha256 != narrow.images[0].sha256


def test_fractions_and_counts_do_not_share_a_scale_and_a_washed_out_photo_is_told_of(tmp_path):
    scenes = [*map(scene, BRIGHTEST[:6]), scene(4000, np.float32, 1 / 4096), scene(2000, factor=9)]
    dataset = write_scenes(tmp_path, scenes)
    assert scales_of(dataset.images) == [Scale("float", 0, 1), Scale("integer", 0, 4095)]
    assert any("blank" in text and "p7.jpg.tif" in text for text in warnings_of(dataset))


def test_one_odd_photo_in_a_hundred_does_not_darken_the_others():
    usual = [Scale("integer", 0, 2047)] * 50 + [Scale("integer", 0, 4095)] * 49
    assert shared_scales([*usual, Scale("integer", -30000, 35535)]) == usual[-1:]


def test_ordinary_photos_have_no_scale_and_their_files_digests(tmp_path):
    write_photos(tmp_path, NAMES)
    images = read(tmp_path, {f"{name[:-4]}.txt": "a red field" for name in NAMES}).images
    write_images(tmp_path / "images.json", images)
    assert json.loads((tmp_path / "images.json").read_text())["images"] == [
        {"id": name, "path": name, "sha256": file_digest(tmp_path / name)} for name in NAMES
    ]


def test_photos_that_are_scored_together_share_a_scale(tmp_path):
    write_scenes(tmp_path, map(scene, BRIGHTEST))
    assert shades(known_together(sorted(tmp_path.glob("*.tif"))[:7])) == {93}


@pytest.mark.parametrize("held", [Image.fromarray, np.asarray])
def test_a_frame_keeps_the_values_of_its_deep_photos(tmp_path, held):
    photos = pd.Series([held(scene(value)) for value in BRIGHTEST], dtype=object)
    frame = pd.DataFrame({"image": photos, "caption": "a field", "split": list(SPLIT_OF.values())})
    write_frame(frame, "auto", tmp_path, folder := tmp_path / "frame")
    assert shades(PhotoFiles(read(folder).images, folder, None).values()) == {93}


@pytest.mark.parametrize("tuned", [[], ["nic"]])
def test_the_page_and_new_photos_are_on_the_scale_of_the_run(tmp_path, monkeypatch, tuned):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    write_scenes(tmp_path / "photos", map(scene, BRIGHTEST))
    results = cb.run(
        "photos",
        FIRST,
        "nic",
        out="run",
        extract={"weights": "random", "size": 32},
        model={"hidden_size": 8},
        train={"epochs": 1},
        finetune={"decoders": tuned, "epochs": 1},
        score={"metrics": "cider"},
    )
    page = (tmp_path / "run/metrics/report.html").read_text(encoding="utf-8")
    thumbnails = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", page)
    assert shades(map(base64.b64decode, thumbnails)) == {93}

    values = scene(1501)
    tifffile.imwrite(file := tmp_path / "new.tif", values)
    new = [file, file.read_bytes(), values, Image.fromarray(values), Image.new("L", (9, 9), 93)]
    for captioner in (results.best, cb.load(cb.export("exported", "run"))):
        assert [int(found.pixels[0, 0, 0]) for found in captioner.each(new)] == [93] * 5
