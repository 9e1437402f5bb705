"""Real DVC, which clears a stage's outputs, on a project that has a user's files in them."""

import json
import shutil

import pytest

from projects import FIRST, Project

pytestmark = pytest.mark.xdist_group("dvc")
FOLDERS = ("data/prepared", "data/fingerprints", "data/outside", "data/ensembles", "metrics/paper")


class Empty(Project):
    def lay_out(self):
        self.root.mkdir()

    def make_tiny(self):
        pass


def put(project, *names):
    files = [project.root / name for name in names]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    return files


def all_whole(files):
    return all(file.is_file() and file.read_text() == "mine" for file in files)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("data/prepared/a.jpg", ["--data", "data/prepared"]),
        ("metrics/paper/photos/a.jpg", ["--data", "metrics/paper/photos"]),
        ("data/prepared/train.json", []),
        ("metrics/scores.json", []),
    ],
)
def test_init_refuses_a_folder_whose_files_lie_where_outputs_go(tmp_path, warm, name, options):
    project = Empty(tmp_path, warm)
    files = put(project, name)
    assert "Nothing was changed" in project.run(
        "captionbench", "init", ".", *options, succeeds=False
    )
    assert [file for file in project.root.rglob("*") if file.is_file()] == files


def test_photos_that_are_put_into_an_output_before_the_first_run_survive(tmp_path, warm):
    project = Empty(tmp_path, warm)
    project.run("captionbench", "init", ".")
    names = ("a.jpg", "captions.json", "train/b.jpg")
    files = put(project, *(f"{folder}/{name}" for folder in FOLDERS for name in names))
    output = project.dvc("exp", "run", "-S", "data.dir=data/prepared", succeeds=False)
    assert "data/prepared is an output" in output
    assert all_whole(files)


def test_files_that_are_put_into_outputs_after_a_run_survive(project):
    files = put(project, *(f"{folder}/a.jpg" for folder in FOLDERS))
    try:
        for words in (["exp", "run"], ["repro", "--force", "--single-item", "prepare"]):
            assert "did not write" in project.dvc(*words, succeeds=False)
        files += put(project, f"data/run/models/{FIRST}/nic/seed0/notes.txt")
        assert "did not write" in project.dvc("repro", "--force", succeeds=False)
        assert all_whole(files)
    finally:
        for file in files:
            file.unlink(missing_ok=True)


def test_dvc_keeps_every_file_that_we_write_into_those_folders(project):
    theirs = [{"image_id": p.name, "caption": "a star"} for p in project.photos.glob("images/*")]
    (project.root / "theirs.json").write_text(json.dumps(theirs))
    variants = {"theirs": {"captions": "theirs.json"}, "all": {"ensemble": "all"}}
    project.edit_params({"variants": variants, "data.folds": 2, "seeds": [0, 1], "train.epochs": 1})
    project.dvc("repro")
    folders = [project.root / name for name in FOLDERS[:4]]
    written = {file for folder in folders for file in folder.rglob("*")}
    for folder in folders:
        shutil.rmtree(folder)
    project.dvc("checkout")
    assert {file for folder in folders for file in folder.rglob("*")} == written
    project.dvc("repro", "preflight")  # which takes none of them for a stranger's
