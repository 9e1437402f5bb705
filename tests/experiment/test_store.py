import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from captionbench.core.runtime import RuntimeSettings
from captionbench.core.storage import write_text
from captionbench.experiment.layout import Layout
from captionbench.experiment.store.keeping import Force, Key, Store
from captionbench.experiment.workbench import Workbench


@pytest.fixture
def made():
    return []


@pytest.fixture
def step(made):
    def of(text, kind="train"):
        def make(folder, progress):
            made.append(text)
            (folder / "result").write_text(text)

        return Key(kind, {"text": text}), make

    return of


def test_work_is_done_once_for_its_key(tmp_path, step, made):
    for text in "aaba":
        assert (Store(tmp_path).get(*step(text)).folder / "result").read_text() == text
    assert made == ["a", "b"]


def test_a_forced_run_does_its_own_kinds_again_and_each_once(tmp_path, step, made):
    for force in (None, Force("1", ["train"]), Force("1", ["train"]), None, Force("2")):
        Store(tmp_path, force).get(*step("a"))
        Store(tmp_path, force).get(*step("b", "extract"))
    assert "".join(made) == "abaab"


def test_interrupted_work_is_never_taken_for_whole_but_its_progress_lasts(tmp_path):
    def interrupted(folder, progress):
        (folder / "half").touch()
        write_text(progress / "note", "half way")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Store(tmp_path).get(Key("train", {}), interrupted)
    found = Store(tmp_path).get(Key("train", {}), lambda f, p: shutil.copy(p / "note", f))
    assert list(found.files) == ["note"]
    assert not found.folder.with_suffix(".progress").exists()


@pytest.mark.parametrize("name", ["result", "step.json"])
@pytest.mark.parametrize("damage", [b"", b"WHOLE", None])
def test_damaged_work_is_made_again(tmp_path, step, made, name, damage):
    file = Store(tmp_path).get(*step("whole")).folder / name
    time.sleep(0.01)
    file.unlink() if damage is None else file.write_bytes(damage)
    assert (Store(tmp_path).get(*step("whole")).folder / "result").read_text() == "whole"
    assert len(made) == 2


def test_a_store_that_was_copied_elsewhere_is_whole(tmp_path, step, made):
    Store(tmp_path / "a").get(*step("a"))
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    Store(tmp_path / "b").get(*step("a"))
    assert made == ["a"]


def test_two_runs_at_once_share_one_making(tmp_path, made):
    def make(folder, progress):
        made.append(folder)
        time.sleep(0.2)

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(Store(tmp_path).get, [Key("train", {})] * 2, [make] * 2)
    assert (first.folder, len(made)) == (second.folder, 1)


def test_paths_may_be_relative_absolute_or_at_home(tmp_path):
    layout = Layout(tmp_path / "copy", tmp_path / "project")
    assert layout.resolve("../photos") == layout.resolve(str(tmp_path / "photos"))
    assert layout.resolve("~/photos") == (tmp_path.home() / "photos").resolve()


def test_a_files_content_counts_and_its_time_stamp_does_not(tmp_path):
    def digest(text):
        (tmp_path / "a.jpg").write_text(text)
        os.utime(tmp_path / "a.jpg", (0, 0))
        time.sleep(0.01)
        return Workbench(Layout(tmp_path, tmp_path), RuntimeSettings()).file_digests(
            tmp_path, ["a.jpg"]
        )

    assert digest("content") == digest("content") != digest("CONTENT")
