from pathlib import Path

import pytest

from captionbench.project.folders import ProjectFolders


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
