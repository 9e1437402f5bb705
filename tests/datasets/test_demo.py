import re

import numpy as np
import pytest

from captionbench import UserError, write_demo
from captionbench.datasets import demo
from captionbench.datasets.photos import open_photo
from captionbench.datasets.table import read_dataset

FEW = {"train": 30, "val": 2, "test": 2}


def test_captions_differ_and_tell_the_truth(tmp_path):
    demo.write_demo(tmp_path, FEW)
    scenes = read_dataset(tmp_path).captions["train"]
    assert len(scenes) == 30
    for name, captions in scenes.items():
        assert len(set(captions)) == 5
        photo = open_photo(tmp_path / "images" / name)
        claims = re.findall(r"(\w+) \w+ (?:on|at) the (left|right|top|bottom)", captions[1])
        assert claims
        for colour, place in claims:
            seen = photo.getpixel(demo.CENTRES[place])
            assert np.abs(np.subtract(seen, demo.COLOURS[colour])).max() < 45


def test_the_same_seed_gives_the_same_files(tmp_path):
    for name in ("one", "two"):
        demo.write_demo(tmp_path / name, FEW)
    assert read_dataset(tmp_path / "one") == read_dataset(tmp_path / "two")


def test_it_is_generated_once_and_never_over_other_files(tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr(demo, "write_demo", written.append)
    (tmp_path / "own").mkdir()
    (tmp_path / "own/captions.txt").write_text("mine")
    for name in ("own", "new", "new"):
        demo.ensure_demo(tmp_path / name)
    assert written == [tmp_path / "new"]


@pytest.mark.parametrize("name", ["captions.txt", "val.txt", "images/train_0001.jpg"])
def test_it_replaces_an_earlier_demo_and_no_file_of_the_users(tmp_path, name):
    scenes = {"train": 2, "val": 1}
    for seed in range(4):
        write_demo(str(tmp_path / "demo"), scenes, seed)
    (mine := tmp_path / "mine" / name).parent.mkdir(parents=True)
    mine.write_text("train_0000.jpg#0\tA brown dog runs.")
    with pytest.raises(UserError, match=f"would replace .*{mine.name}"):
        write_demo(tmp_path / "mine", scenes)
    assert [file for file in (tmp_path / "mine").rglob("*") if file.is_file()] == [mine]


def test_one_number_for_all_splits_is_an_error(tmp_path):
    with pytest.raises(UserError, match="Give a number for each split"):
        write_demo(tmp_path, 60)
