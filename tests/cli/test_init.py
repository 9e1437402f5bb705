import json
import shutil
import subprocess
import tomllib

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from captionbench.cli import app
from captionbench.core import installation
from captionbench.datasets.demo import write_demo
from captionbench.runners import template
from projects import ROOT


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def git(root, *arguments):
    return subprocess.check_output(["git", "-C", root, *arguments], text=True)


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Where git knows no name to commit under."""
    (tmp_path / "gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return tmp_path / "my project é"


@pytest.fixture
def release(root, tmp_path, monkeypatch):
    """The files of another release, once a project is laid out."""
    run("init", root)
    monkeypatch.setattr(template, "SOURCE_FILES", shutil.copytree(root, tmp_path / "release"))
    return tmp_path / "release"


def test_a_new_project_is_committed_and_a_second_init_changes_nothing(root, tmp_path):
    (tmp_path / "007 #x").mkdir()
    assert "dvc repro" in run("init", root, "--data", tmp_path / "007 #x").stdout
    assert YAML().load(root / "params.yaml")["data"]["dir"] == (tmp_path / "007 #x").as_posix()
    assert {"dvc.yaml", "stages/run.py", "data/run/.gitignore"} <= set(
        git(root, "ls-files").split()
    )
    assert "is up to date" in run("init", root).stdout
    assert git(root, "status", "--short") == ""


def test_a_folders_own_files_are_kept(root):
    root.mkdir()
    (root / ".gitignore").write_text("secret.txt")
    (root / "notes.txt").write_text("mine")
    run("init", root)
    assert (root / ".gitignore").read_text().splitlines()[:2] == ["secret.txt", "/.venv/"]
    assert git(root, "status", "--short") == "?? notes.txt\n"


@pytest.mark.parametrize("name", ["dvc.yaml", "params.yaml", "stages/run.py"])
def test_another_pipeline_is_not_written_over(root, name):
    (root / name).parent.mkdir(parents=True)
    (root / name).write_text("mine")
    result = run("init", root)
    assert result.exit_code == 1
    assert f"has its own {name}, so nothing was written" in result.stderr
    assert [file.read_text() for file in root.rglob("*") if file.is_file()] == ["mine"]


def test_bad_places_are_refused(root):
    assert "is not a folder" in run("init", root, "--data", root).stderr
    assert "would lie inside" in run("init", root, "--data", root.parent).stderr
    assert "is a file" in run("init", root.with_name("gitconfig")).stderr
    assert "a project already" in run("init", ROOT).stderr
    assert not root.exists()


def test_an_upgrade_updates_the_pipeline_and_keeps_the_users_changes(root, release):
    for folder, name in [
        (release, "best"),
        (release, "gu_coco"),
        (root, "gu_coco"),
        (root, "gu_depth"),
    ]:
        with (folder / f"studies/{name}.yaml").open("a") as file:
            file.write("# ours\n" if folder == release else "# mine\n")
    (release / "studies/gu_beam.yaml").unlink()
    replace_in(release / "params.yaml", "  beam: 3\n", "  beam: 3\n  novel: 1\n")
    replace_in(root / "params.yaml", "  beam: 3\n", "  beam: 7  # my note\n")
    assert template.is_outdated(root)

    assert "You have changed studies/gu_coco.yaml" in run("init", root).stderr
    endings = {file.name: file.read_text()[-5:-1] for file in (root / "studies").iterdir()}
    assert (endings["best.yaml"], endings["gu_coco.yaml.new"]) == ("ours", "ours")
    assert (endings["gu_coco.yaml"], endings["gu_depth.yaml"]) == ("mine", "mine")
    assert "gu_depth.yaml.new" not in endings
    assert not (root / "studies/gu_beam.yaml").exists()
    assert "  beam: 7  # my note\n" in (root / "params.yaml").read_text()
    assert YAML().load(root / "params.yaml")["caption"]["novel"] == 1
    assert not template.is_outdated(root)


def test_doctor_names_each_gap_with_its_remedy(root, release, monkeypatch):
    write_demo(root / "data/mine", {"train": 4, "val": 2, "test": 2})
    replace_in(root / "params.yaml", "data/demo", "data/mine")
    replace_in(root / "params.yaml", "weights: pretrained", "weights: weights")
    (release / "dvc.yaml").write_text("newer")
    monkeypatch.setenv("_JAVA_OPTIONS", "-Xmx1k")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(9, 9, 0))
    monkeypatch.chdir(root / "stages")
    result = run("doctor", "--json")
    checks = {check["name"]: check for check in json.loads(result.stdout)}
    assert result.exit_code == 1
    assert [checks[name]["ok"] for name in ("git", "Device", "Settings", "Data")] == [True] * 4
    assert [checks[name]["ok"] for name in ("Java", "Project", "Weights", "Disk")] == [False] * 4
    assert checks["Java"]["remedy"].endswith(" -m captionbench.scoring.fetch")
    assert checks["Project"]["remedy"] == f"captionbench init '{root}'"
    assert "resnet50" in checks["Weights"]["finding"]

    replace_in(root / "params.yaml", "beam:", "bean:")
    assert "Did you mean 'caption.beam'?" in run("doctor").stdout


def test_doctor_outside_a_project_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    output = run("doctor").stdout
    assert "GAP git" in output
    assert "GAP DVC" in output
    assert "captionbench init DIR" in output
    assert list(tmp_path.iterdir()) == []


def test_the_remedies_name_the_packages_of_the_extras():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    del extras["dev"]
    assert {name: list(own) for name, own in installation.EXTRA_PACKAGES.items()} == extras
