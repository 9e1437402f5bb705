"""A project that release 0.1 made and ran, with that release's module paths and names."""

import importlib
import io
import json
import pkgutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

import captionbench as cb
from captionbench.core.storage import file_digest
from captionbench.scoring.tools import available_tools
from projects import Project, replace_in, stages_run, work

pytestmark = pytest.mark.xdist_group("released")
RELEASE = Path(__file__).parents[1] / "stored/release-0.1"


class Released(Project):
    def lay_out(self):
        subprocess.run(["tar", "xzf", RELEASE / "project.tar.gz"], cwd=self.root.parent, check=True)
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


def test_every_module_and_name_still_imports():
    assert cb.errors.UserError is cb.UserError
    for module in (RELEASE / "modules.txt").read_text().split():
        # That one is a script for another environment, which has py-rattler.
        assert find_spec(module) if module.endswith("rattler") else importlib.import_module(module)
    for name in (RELEASE / "names.txt").read_text().split():
        assert pkgutil.resolve_name(name)


def test_it_runs_as_it_is_and_upgraded_with_nothing_made_again(tmp_path, warm):
    if not available_tools().java:
        pytest.skip("needs Java; run `make setup`")
    project = Released(tmp_path, warm)
    files, scores = project.stored(), json.loads(project.read("metrics/scores.json"))
    table, timing = project.read("metrics/comparison.csv"), project.read("metrics/paper/speed.svg")
    assert len(files) == 1 + 5 + 6
    output = project.dvc("repro", environment={})
    assert work(output) == (0, [])
    assert "To update them, run `captionbench init" in output

    assert "stages/run.py" in project.run("captionbench", "init", ".")
    assert [file.name for file in (project.root / "stages").glob("*.py")] == ["run.py"]
    assert project.run("captionbench", "plan", environment={}).startswith("Nothing would run")
    assert work(project.dvc("repro", environment={})) == (0, [])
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
    project = Released(tmp_path, warm)
    for file in ("data/photos/captions.txt", "data/prepared/train.json"):
        replace_in(project.root / file, "A large red star", "A big red star")
    steps = json.loads(project.run("captionbench", "plan", "--json"))
    assert sum(step["stage"] == "train" for step in steps) == 5


def test_stages_that_a_user_has_edited_run_their_own_code(tmp_path, warm):
    project = Released(tmp_path, warm)
    variants = {"short": {"decoder": "nic", "self_critical": {"epochs": 1}}}
    project.edit_params({"variants": variants | {"both": {"ensemble": "all", "weights": "equal"}}})
    project.edit_params({"encoder": "test_resnet", "extract.weights": "random", "extract.size": 64})
    project.edit_params({"decoders": ["nic", "short"], "train.epochs": 1})
    project.edit_params({"finetune.decoders": ["nic"], "finetune.epochs": 1})
    replace_in(project.root / "stages/report.py", "The page to look at", "My own page")
    output = project.dvc("repro")
    assert "My own page" in output
    assert "finetune@test_resnet-nic-0" in stages_run(output)
    assert list(json.loads(project.read("metrics/scores.json")))[:3] == ["nic", "short", "both"]
    assert "stages/report.py, so it is kept, but" in project.run("captionbench", "init", ".")
