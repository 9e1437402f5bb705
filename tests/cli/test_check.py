import json

import pytest
from typer.testing import CliRunner

from captionbench.cli import app
from data_folders import NAMES, PAIRS, SPLIT_OF, as_csv, write_files, write_photos

ROWS = [("image", "caption", "split"), *((name, text, SPLIT_OF[name]) for name, text in PAIRS)]


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "photos", NAMES)
    write_files(tmp_path, {"photos/a.csv": as_csv(ROWS)})
    return lambda *options: CliRunner().invoke(app, ["check", *options], catch_exceptions=False)


def test_it_shows_what_is_read(check):
    found = json.loads(check("photos", "--json").stdout)
    assert found["images"] == {"train": 4, "val": 2, "test": 2}
    assert found["captions"] == {"train": 8, "val": 4, "test": 4}
    (warning,) = found["problems"]
    assert warning["message"].startswith("Models are chosen on 2 validation photos and judged on 2")
    assert (found["ok"], found["near_duplicates"], found["tokenizer"]) == (True, [], "ptb")
    result = check("photos")
    assert result.exit_code == 0
    assert "Format: csv (a.csv; images in 'image', captions in 'caption')" in result.stdout
    assert "Example: p0.jpg, 'A café dog, number 0; it runs.'" in result.stdout
    assert "Splits: the data's own" in result.stdout
    assert "Splits: val and test drawn" in check("photos", "--splits", "hash").stdout
    assert "100.0% of the training words and 84.6% of the validation words" in result.stdout
    assert "6 to 7 words, 6.5 on average; the limit of 7 words cuts 0" in result.stdout


def test_every_problem_has_its_file_and_line(check, tmp_path):
    more = [("gone.jpg", "a dog", "train"), ("", "a cat", "train"), ("p0.jpg", "a", "later")]
    write_files(tmp_path, {"photos/a.csv": as_csv(ROWS + more), "photos/p1.jpg": "not a photo"})
    result = check("photos", "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["ok"]) == (1, False)
    places = {(p["file"], p["line"]) for p in found["problems"] if p["severity"] == "error"}
    assert places - {(None, None)} == {("a.csv", line) for line in (4, 18, 19, 20)}
    assert "error: a.csv, line 18: gone.jpg is missing." in check("photos").stderr


def test_the_projects_folder_is_read_with_the_projects_settings(check, tmp_path):
    files = {"photos/b.csv": as_csv(ROWS), "dvc.yaml": "", "studies/a.yaml": ""}
    write_files(tmp_path, {**files, "params.yaml": "data: {dir: elsewhere, annotations: b.csv}"})
    assert "several caption files" in check("photos").stderr
    assert check("photos", "--annotations", "a.csv").exit_code == 0
    write_files(tmp_path, {"params.yaml": "data: {dir: photos, annotations: b.csv}"})
    assert "(b.csv;" in check().stdout == check("photos").stdout


def test_a_folder_that_is_not_there(check):
    result = check("nowhere")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "nowhere does not exist" in result.stderr
