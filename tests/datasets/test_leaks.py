"""Near-duplicates, repeated captions, strata, folds and slices."""

import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from captionbench import UserError, write_demo
from captionbench.datasets import duplicates
from captionbench.datasets.drawing import Unit, draw_folds
from data_folders import as_csv, checked, read, splits_of, warnings_of, write_files, write_photos


def scene(number):
    blobs = np.random.default_rng(number).integers(0, 255, (6, 8, 3), np.uint8)
    return Image.fromarray(blobs).resize((160, 120), Image.Resampling.BICUBIC)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """40 scenes, of which the first 20 have a copy."""
    folder = tmp_path_factory.mktemp("copies")
    for n in range(40):
        scene(n).save(folder / f"{n}.jpg", quality=95)
    for n in range(20):
        size = [(160, 120), (80, 60), (100, 100), (400, 300)][n % 4]
        scene(n).resize(size).save(folder / f"copy{n}.{['jpg', 'png', 'webp'][n % 3]}", quality=50)
    return folder


def table(photos, *columns):
    names = sorted(file.name for file in photos.iterdir() if file.suffix != ".csv")
    rows = [(name, f"a scene called {name}", *(of(name) for _, of in columns)) for name in names]
    return {"a.csv": as_csv([("image", "caption", *(heading for heading, _ in columns)), *rows])}


def test_check_tells_of_resized_and_resaved_copies_across_splits(photos):
    split = lambda name: "test" if "copy" in name else "val" if name[0] == "3" else "train"  # noqa: E731
    write_files(photos, table(photos, ("split", split)))
    found = checked(photos)
    stems = [[name.partition(".")[0] for name in group] for group in found["near_duplicates"]]
    assert stems == sorted([f"{n}", f"copy{n}"] for n in range(20))
    assert found["photos_in_two_splits"] == found["near_duplicates"]
    assert "0.jpg (train) and copy0.jpg (test) are the same photo" in str(found["problems"])


@pytest.mark.parametrize("settings", [{}, {"folds": 4}, {"limit": 50}, {"group": "ward"}])
def test_splits_that_are_made_keep_copies_together(photos, settings):
    dataset = read(photos, table(photos, ("ward", lambda name: f"w{name[-6:-4]}")), **settings)
    assert len(dataset.near_duplicates) > 10
    for fold in dataset.folds or [dataset.captions]:
        split_of = {name: split for split, images in fold.items() for name in images}
        assert all(split_of[first] == split_of[copy] for first, copy in dataset.near_duplicates)
    assert not any("same photo" in warning for warning in warnings_of(dataset))


def test_photos_that_are_all_one_are_still_split_with_a_warning(tmp_path):
    for n in range(9):
        scene(0).save(tmp_path / f"{n}.jpg")
    assert "same photo in different splits" in warnings_of(read(tmp_path, table(tmp_path)))[0]


def test_plain_scenes_that_only_resemble_each_other_are_no_copies(tmp_path):
    write_demo(tmp_path, {"train": 150, "val": 2, "test": 20})
    assert checked(tmp_path)["near_duplicates"] == []


def test_the_work_grows_with_the_photos_even_when_their_hashes_are_all_equal(monkeypatch):
    compared, absolute = [], np.abs
    monkeypatch.setattr(np, "abs", lambda rows: compared.append(len(rows)) or absolute(rows))
    pixels = np.random.default_rng(0).integers(0, 255, (2000, 384), np.uint8)
    pixels[1500] = pixels[7]
    likenesses = {
        f"{n}": duplicates.Likeness(bytes(32), row.tobytes()) for n, row in enumerate(pixels)
    }
    assert duplicates.near_duplicates({n: n for n in likenesses}, likenesses) == [["1500", "7"]]
    assert sum(compared) <= 2000 * 16 * duplicates.NEIGHBOURS


def test_repeated_captions_count_whatever_their_case_and_punctuation(tmp_path):
    rows = [("A dog runs.", "train"), ("a cat sits", "train"), ("a hen", "val"), ("a fox", "val")]
    rows += [
        ("a DOG runs", "test"),
        ("a dog runs fast", "test"),
        ("a hen", "test"),
        ("cat", "test"),
    ]
    write_photos(tmp_path, [f"{n}.jpg" for n in range(8)])
    named = [(f"{n}.jpg", *row) for n, row in enumerate(rows)]
    write_files(tmp_path, {"a.csv": as_csv([("image", "caption", "split"), *named])})
    assert checked(tmp_path)["test_captions_in_training"] == 0.25


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("kinds"), [f"{n}.jpg" for n in range(100)]
    write_photos(folder, names)
    rows = [
        (
            name,
            f"photo number {n} {turn}",
            "Rare" if n < 10 else "sea" if n < 40 else "land",
            turn,
            n,
        )
        for n, name in enumerate(names)
        for turn in range(2)
    ]
    rows[0] = (*rows[0][:2], "rare", *rows[0][3:])
    write_files(folder, {"a.csv": as_csv([("image", "caption", "Kind", "turn", "age"), *rows])})
    return folder


def test_each_stratum_has_its_share_of_each_split_and_fold(kinds):
    dataset = read(kinds, stratify="kind")
    kind_of = dataset.slices["kind"]
    for split in ("val", "test"):
        assert Counter(map(kind_of.get, dataset.captions[split])) == {
            "rare": 1,
            "sea": 3,
            "land": 6,
        }
    for fold in read(kinds, stratify="kind", folds=5).folds:
        assert Counter(map(kind_of.get, fold["test"])) == {"rare": 2, "sea": 6, "land": 12}
        assert Counter(map(kind_of.get, fold["val"])) == {"rare": 1, "sea": 3, "land": 6}


def test_slices_are_the_columns_with_a_few_values_for_each_photo_or_those_named(kinds):
    assert list(read(kinds).slices) == ["Kind"]
    assert read(kinds, slices="none").slices == {}
    ages = Counter(read(kinds, slices=("age",)).slices["age"].values())
    assert ages == dict.fromkeys(["0 to 24", "25 to 49", "50 to 74", "75 to 99"], 25)


def test_a_coco_files_own_keys_are_slices(kinds, tmp_path):
    shutil.copytree(kinds, tmp_path, dirs_exist_ok=True, ignore=lambda *_: ["a.csv"])
    images = [
        {"id": n, "file_name": f"{n}.jpg", "license": n % 2, "site": n % 3} for n in range(100)
    ]
    annotations = [{"id": n, "image_id": n, "caption": f"photo {n}"} for n in range(100)]
    dataset = read(tmp_path, {"a.json": {"images": images, "annotations": annotations}})
    assert {name: set(own.values()) for name, own in dataset.slices.items()} == {"site": {*"012"}}
    assert splits_of(dataset) == splits_of(read(kinds))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stratify": "knid"}, "data.stratify names 'knid', but the captions have no such column"),
        (
            {"slices": ("turn",)},
            "data.slices names 'turn', which differs between the rows of 0.jpg",
        ),
        ({"folds": 1}, "data.folds is 1. Set it to 2 to 20"),
        ({"folds": 8, "limit": 12}, "data.folds is 8, and 12 images cannot give each fold two"),
    ],
)
def test_what_cannot_be_done_is_refused(kinds, settings, message):
    with pytest.raises(UserError, match=message):
        read(kinds, **settings)


@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from("ab")), min_size=20), st.integers(2, 6)
)
def test_every_photo_is_tested_once_and_no_unit_is_divided(sizes, count):
    units = [
        Unit(n, [f"{n}-{k}" for k in range(size)], kind) for n, (size, kind) in enumerate(sizes)
    ]
    folds = draw_folds(units, count)
    for unit in units:
        roles = [{fold[image] for image in unit.ids} for fold in folds]
        assert all(len(own) == 1 for own in roles)
        assert roles.count({"test"}) == 1 >= roles.count({"val"})
