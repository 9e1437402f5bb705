"""A run's folder that is moved or copied, with or without its plug-in and its photos."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from captionbench.cli import app
from captionbench.datasets.demo import write_demo
from captionbench.experiment.layout import PLACE_MARK
from projects import NO_JAVA, ROOT

pytestmark = pytest.mark.xdist_group("moved")
TINY = ["-S", "model.hidden_size=8", "-S", "train.epochs=1", "-S", "score.metrics=[bleu4]"]


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def move(names, to, how=shutil.move):
    Path(to).mkdir(parents=True)
    for name in names:
        how(Path("work", name), Path(to, name))
    return Path(to, "run")


def everything():
    return move(["run", "photos", "encoder.py"], "far/away")


def the_folder_alone():
    return move(["run"], "far/away")


def with_its_plugin():
    return move(["run", "encoder.py"], "far/away")


def without_its_plugin_which_is_gone():
    Path("work/encoder.py").unlink()
    return the_folder_alone()


def renamed():
    return Path("work/run").rename("work/other")


def copied_and_the_original_is_changed():
    shutil.copytree("work", "copy")
    Path("work/encoder.py").write_text("raise ValueError")
    return Path("copy/run")


def everything_of_an_earlier_release():
    lines = (file := Path("work/run/params.yaml")).read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if not line.startswith(PLACE_MARK)))
    shutil.rmtree("work/run/data/plugins")
    return Path("work").rename("moved") / "run"


@pytest.mark.parametrize(
    ("change", "plugin"),
    [
        (everything, "encoder.py"),
        (everything, "{work}/encoder.py"),
        (everything, "encoder"),
        (the_folder_alone, "encoder.py"),
        (the_folder_alone, "encoder"),
        (with_its_plugin, "encoder.py"),
        (without_its_plugin_which_is_gone, "encoder.py"),
        (renamed, "encoder.py"),
        (copied_and_the_original_is_changed, "encoder.py"),
        (everything_of_an_earlier_release, "encoder.py"),
    ],
)
def test_it_still_captions_exports_plans_and_cleans(tmp_path, monkeypatch, change, plugin):
    work, photo = tmp_path / "work", tmp_path / "photo.jpg"
    write_demo(work / "photos", {"train": 6, "val": 2, "test": 2})
    shutil.copy(work / "photos/images/test_0000.jpg", photo)
    shutil.copy(ROOT / "examples/encoder.py", work)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    monkeypatch.chdir(work)
    grid = ["--encoder", "pixels", "--decoder", "nic", "--plugin", plugin.format(work=work)]
    command("run", "photos", *grid, "--out", "run", *TINY)
    monkeypatch.chdir("run")
    before = command("caption", photo)

    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(change())
    assert command("plan", "--json").strip() == "[]"
    command("clean")
    assert command("caption", photo) == before
    assert "Exported" in command("export", tmp_path / "export")
