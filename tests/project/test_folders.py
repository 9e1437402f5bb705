import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from captionbench.project.folders import ProjectFolders

from captionbench.core.storage import write_text


def test_paths_may_be_relative_absolute_or_at_home(tmp_path):
    folders = ProjectFolders(tmp_path / "project")
    assert folders.resolve("../photos") == folders.resolve(str(tmp_path / "photos"))
    assert folders.resolve("~/photos") == (Path.home() / "photos").resolve()


@pytest.mark.parametrize(("keep", "expected"), [(True, ["a", "b"]), (False, ["a", "a", "b"])])
def test_kept_work_is_done_once_for_its_inputs(tmp_path, keep, expected):
    made = []

    def make(folder):
        made.append(inputs)
        (folder / "result").write_text(inputs)

    for inputs in ("a", "a", "b"):
        ProjectFolders(tmp_path).produce(tmp_path / "out", inputs, make, keep)
        assert (tmp_path / "out/result").read_text() == inputs
    assert made == expected


def test_interrupted_work_is_never_taken_for_whole(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    folders, out = ProjectFolders(tmp_path), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        folders.produce(out, "inputs", interrupted)
    assert not out.exists()
    folders.produce(out, "inputs", lambda folder: (folder / "whole").touch())
    assert list(out.iterdir()) == [out / "whole"]


def test_progress_outlasts_a_stop_and_goes_when_the_work_is_whole(tmp_path):
    folders = ProjectFolders(tmp_path)
    note = folders.progress("inputs") / "note"

    def interrupted(folder):
        write_text(note, "half way")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        folders.produce(tmp_path / "out", "inputs", interrupted)
    folders.produce(tmp_path / "out", "inputs", lambda folder: shutil.copy(note, folder))
    assert (tmp_path / "out/note").read_text() == "half way"
    assert not note.exists()


@pytest.mark.parametrize(("recorded", "makes"), [(False, 1), (True, 2)])
def test_finished_work_stays_until_dvc_has_recorded_it(tmp_path, recorded, makes):
    lock, made = tmp_path / "dvc.lock", []
    lock.write_text("size: 5\n")
    os.utime(lock, (0, 0))
    folders = ProjectFolders(tmp_path, dvc_lock=lock)
    for _ in range(2):
        folders.settle()
        folders.produce(tmp_path / "out", "", lambda f: made.append((f / "a").write_text("whole")))
        assert (tmp_path / "out/a").read_text() == "whole"
        shutil.rmtree(tmp_path / "out")
        if recorded:
            lock.touch()
    assert len(made) == makes


def test_two_runs_at_once_share_one_making(tmp_path):
    made = []

    def make(folder):
        made.append(folder)
        time.sleep(0.2)
        (folder / "result").write_text("whole")

    def run(name):
        ProjectFolders(tmp_path).produce(tmp_path / name, "inputs", make, keep=True)
        return (tmp_path / name / "result").read_text()

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, "ab")) == ["whole", "whole"]
    assert len(made) == 1
