"""The README's steps, with every kind of path setting under a folder whose name is private."""

import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.datasets.demo import write_demo
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from hub_models import save_model
from projects import FIRST, NO_JAVA, ROOT, Project

pytestmark = pytest.mark.xdist_group("passed on")
PRIVATE = "clients/acme corp"
STUDY = "{encoders: [tuned], decoders: [nic], examples: 1}"


class Initialised(Project):
    def lay_out(self):
        self.photos = self.root / PRIVATE / "photos"
        write_demo(self.photos, {"train": 16, "val": 4, "test": 4})
        result = CliRunner().invoke(app, ["init", str(self.root), "--data", str(self.photos)])
        assert result.exit_code == 0, result.output

    def make_tiny(self):
        """Some inputs lie in the project, and some beside it."""
        inside, beside = self.root / PRIVATE, self.root.parent / PRIVATE
        beside.mkdir(parents=True)
        load_encoder(FIRST, ExtractSettings("random")).backbone.save(inside / FIRST)
        names = sorted(file.name for file in (self.photos / "images").iterdir())
        np.save(inside / "vectors.npy", np.random.default_rng(0).random((len(names), 8)))
        (inside / "vectors.txt").write_text("\n".join(names))
        (beside / "theirs.json").write_text(json.dumps(dict.fromkeys(names, "a star")))
        shutil.copy(ROOT / "examples/encoder.py", beside)
        shutil.copy(self.photos / "images" / names[0], self.root / "photo.jpg")
        save_model("blip", inside / "blip")
        save_model("siglip", beside / "judge")
        weights = f"{PRIVATE}/{FIRST}.safetensors"
        self.edit_params(
            {
                "encoder": "tuned",
                "compare": ["imported"],
                "decoders": ["nic"],
                "plugins": [f"../{PRIVATE}/encoder.py"],
                "variants": {
                    "tuned": {"encoder": FIRST, "extract": {"weights": weights, "size": 64}},
                    "imported": {"features": f"{PRIVATE}/vectors.npy"},
                    "theirs": {"captions": f"../{PRIVATE}/theirs.json"},
                    "ready": {"captioner": f"{PRIVATE}/blip", "max_tokens": 2},
                },
                "model.hidden_size": 8,
                "train.epochs": 1,
                "score.metrics": ["bleu4", f"photo_match:../{PRIVATE}/judge"],
                "runtime.store": f"{PRIVATE}/store",
            }
        )
        (self.root / "studies/mine.yaml").write_text(STUDY)


@pytest.fixture(scope="module")
def used(tmp_path_factory, warm):
    folder = tmp_path_factory.mktemp("username")
    project = Initialised(folder, warm)
    cache = {"XDG_CACHE_HOME": str(folder / "cache")}
    project.dvc("repro", **cache)
    project.run("captionbench", "caption", "photo.jpg")
    project.run("captionbench", "export", "my captioner [1]")
    ranked = ["--encoder", "pixels", "--encoder", "tuned", "--encoder", "test_convnext"]
    weights = ["-S", f"extract.weights={folder / PRIVATE / 'weights'}"]
    printed = project.run("captionbench", "rank", *ranked, *weights, "--photos", "12")
    assert str(folder / PRIVATE / "weights") in printed.partition("To train the shortlist")[2]
    project.dvc("repro", **cache)  # The page has the ranking.
    project.run("captionbench", "study", "mine", **cache)
    project.git("add", ".")
    return project


def tracked(project):
    return [project.root / name for name in project.git("ls-files", "-z").split("\0")[:-1]]


def test_git_holds_no_weights_no_photos_and_no_absolute_path(used):
    files = tracked(used)
    assert {"dvc.lock", "ranking.json", "examples.md"} <= {file.name for file in files}
    assert not {".jpg", ".safetensors", ".npy", ".h5", ".html"} & {file.suffix for file in files}
    for word in (used.root.parent.name, sys.prefix, str(ROOT)):
        assert [file for file in files if word.encode() in file.read_bytes()] == []
    assert f"dir: {PRIVATE}/photos" in used.read("params.yaml")


def test_what_is_passed_on_holds_only_the_last_name_of_a_path(used):
    export = used.root / "my captioner [1]"
    made = [used.root / "dvc.lock", *(used.root / "metrics").rglob("*"), *export.rglob("*")]
    for word in (b"acme", b"clients", used.root.parent.name.encode()):
        assert [file for file in made if file.is_file() and word in file.read_bytes()] == []
    page = used.read("metrics/report.html")
    assert "test_convnext is not ranked: extract.weights names weights," in page
    assert "Data: photos," in used.read("metrics/comparison.md")
    assert "photo_match:judge" in used.read("metrics/comparison.csv")


def test_an_export_is_out_of_git_with_no_file_that_a_hub_would_obey(used):
    export = used.root / "my captioner [1]"
    assert not any(export in file.parents for file in tracked(used))
    assert not (export / ".gitignore").exists()


def test_the_project_works_when_it_is_moved_with_its_inputs(used):
    before = used.run("captionbench", "caption", "photo.jpg").splitlines()[-1]
    moved, old = copy.copy(used), used.root.parent
    moved.root = old.rename(old.with_name("elsewhere")) / used.root.name
    try:
        assert moved.run("captionbench", "plan", "--json").strip().endswith("[]")
        moved.run("captionbench", "clean")
        assert moved.run("captionbench", "caption", "photo.jpg").splitlines()[-1] == before
        moved.run("captionbench", "export", "../export")
    finally:
        moved.root.parent.rename(old)


def test_a_first_run_in_a_users_repository_keeps_its_models_and_photos_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    subprocess.run(["git", "init", "--quiet"], check=True)
    write_demo(Path("photos"), {"train": 6, "val": 2, "test": 2})
    tiny = {"model": {"hidden_size": 8}, "train": {"epochs": 1}, "score": {"metrics": ["bleu4"]}}
    cb.run("photos", "pixels", "nic", out="run", plugins=ROOT / "examples/encoder.py", **tiny)
    status = subprocess.check_output(["git", "status", "-suall", "run"], text=True)
    assert "run/metrics/comparison.md" in status
    assert "report.html" not in status
    assert "run/data" not in status


@pytest.mark.parametrize(
    ("data", "setting"),
    [("project/in/photos", "in/photos"), ("project/link", "link"), ("home/photos", "~/photos")],
)
def test_init_writes_no_absolute_path_where_there_is_another_way(
    tmp_path, monkeypatch, data, setting
):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    for folder in ("project/in/photos", "home/photos"):
        Path(folder).mkdir(parents=True)
        Path(folder, "a.jpg").touch()
    Path("project/link").symlink_to(tmp_path / "home/photos")
    assert CliRunner().invoke(app, ["init", "project", "--data", data]).exit_code == 0
    assert f"  dir: {setting} " in Path("project/params.yaml").read_text()
    status = subprocess.check_output(["git", "-C", "project", "status", "-suall"], text=True)
    assert f"{setting}/a.jpg" not in status
