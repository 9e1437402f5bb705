"""Projects that earlier releases made and ran, and the names that their docs showed."""

import io
import json
import pkgutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import captionbench as cb
from captionbench.core.storage import file_digest
from captionbench.scoring.tools import available_tools
from projects import Project, captioned, replace_in, work

pytestmark = pytest.mark.xdist_group("released")
HERE = Path(__file__).parent


class Released(Project):
    def __init__(self, folder, warm, commit):
        self.archive = HERE / f"project-{commit}.tar.gz"
        super().__init__(folder, warm)

    def lay_out(self):
        subprocess.run(["tar", "xzf", self.archive], cwd=self.root.parent, check=True)
        self.git("init")

    def make_tiny(self):
        self.git("config", "user.name", "test")
        self.git("config", "user.email", "test@example.invalid")
        self.commit()

    def stored(self):
        files = ("data/run/features/*.h5", "data/run/models/*/*/*/model*", "data/**/captions.json")
        found = (file for pattern in files for file in self.root.glob(pattern))
        outputs = (file for file in found if not {"store", "work"} & set(file.parts[-5:]))
        return {file: file_digest(file) for file in outputs if "photos" not in file.parts}


@pytest.mark.parametrize("name", (HERE / "names.txt").read_text().split())
def test_a_documented_name_is_where_it_was_and_in_the_package(name):
    found, short = pkgutil.resolve_name(name), name.partition(":")[2]
    assert getattr(cb, short) is found if short else callable(found.main)


@pytest.fixture
def with_java():
    if not available_tools().java:
        pytest.skip("needs Java; run `make setup`")


def test_2171062_runs_as_it_is_with_nothing_made_again(tmp_path, warm, with_java):
    project = Released(tmp_path, warm, "2171062")
    files, scores = project.stored(), json.loads(project.read("metrics/scores.json"))
    assert len(files) == 1 + 5 + 6
    output = project.dvc("repro", environment={}, HF_HUB_OFFLINE="1")
    assert (work(output), captioned(output)) == ((0, []), set())
    assert "To update them, run `captionbench init" in output
    assert project.stored() == files
    assert json.loads(project.read("metrics/scores.json")) == scores

    project.run("captionbench", "init", ".")
    project.run("captionbench", "clean")
    assert project.run("captionbench", "plan", environment={}).startswith("Nothing would run")


def test_d34a59a_is_told_to_upgrade_and_then_makes_nothing_again(tmp_path, warm, with_java):
    project = Released(tmp_path, warm, "d34a59a")
    files, scores = project.stored(), json.loads(project.read("metrics/scores.json"))
    table, timing = project.read("metrics/comparison.csv"), project.read("metrics/paper/speed.svg")
    assert len(files) == 1 + 5 + 6
    output = project.dvc("repro", succeeds=False, cold=True)
    assert output.count("Run `captionbench init .`") == 1

    assert "stages/run.py" in project.run("captionbench", "init", ".")
    assert [file.name for file in (project.root / "stages").glob("*.py")] == ["run.py"]
    assert work(project.dvc("repro", environment={})) == (0, [])
    assert project.run("captionbench", "plan", environment={}).startswith("Nothing would run")
    assert project.stored() == files
    now = json.loads(project.read("metrics/scores.json"))
    assert all(now[row].items() >= own.items() for row, own in scores.items())
    # The intervals and tests were too bold on so few photos. All else is as it was.
    before, after = (
        pd.read_csv(io.StringIO(t)) for t in (table, project.read("metrics/comparison.csv"))
    )
    assert set(before) <= set(after)
    same = [key for key in before if not key.endswith(("_low", "_high", "_p_decoders"))]
    pd.testing.assert_frame_equal(after[same], before[same])
    assert (after["cider_low"] <= before["cider_low"]).all()
    assert (after["cider_high"] >= before["cider_high"]).all()
    assert ("Extraction speed" in timing) == ("Images/s" in project.read("metrics/report.html"))

    given = json.loads(project.read("data/ensembles/together/captions.json"))
    photos = [next(project.root.glob(f"data/photos/**/{row['image_id']}")) for row in given]
    captioner = cb.load(project.root / "data/ensembles/together")
    assert captioner.caption(photos) == [row["caption"] for row in given]


def test_a_model_of_other_captions_than_the_projects_is_not_adopted(tmp_path, warm):
    project = Released(tmp_path, warm, "d34a59a")
    for file in ("data/photos/captions.txt", "data/prepared/train.json"):
        replace_in(project.root / file, "A large red star", "A big red star")
    steps = json.loads(project.run("captionbench", "plan", "--json"))
    assert sum(step["stage"] == "train" for step in steps) == 5
