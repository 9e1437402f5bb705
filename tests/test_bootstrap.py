"""bootstrap.py on a real, empty environment, whose pip, DVC and pytest only record their calls."""

import importlib.util
import io
import json
import os
import sys
import venv
from pathlib import Path

import pytest

spec = importlib.util.spec_from_file_location(
    "bootstrap", Path(__file__).parents[1] / "bootstrap.py"
)
bootstrap = importlib.util.module_from_spec(spec)
spec.loader.exec_module(bootstrap)

FETCH = "captionbench.scoring.fetch"
INSTALL = ["pip", "install", "--editable", ".[dev,hf]"]
RECORDER = """
import json, os, sys
call = [__spec__.name, *sys.argv[1:]]
if "--version" not in call:
    seen = {name: os.environ.get(name) for name in ("PATH", "CAPTIONBENCH_NO_TABLE")}
    with open("calls.jsonl", "a") as log:
        print(json.dumps({"call": call, **seen}), file=log)
    sys.exit(3 if os.environ.get("FAILING") == call[0] else 0)
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / "my project"
    venv.create(root / ".venv", symlinks=os.name != "nt")
    (root / "pyproject.toml").write_text("[project.optional-dependencies]\nhf = []\ndev = []\n")
    for module in ("pip", "dvc", "pytest", FETCH):
        file = root / f"{module.replace('.', '/')}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(RECORDER)
    (root / "metrics").mkdir()
    (root / "metrics/comparison.md").write_text("| CIDEr ×100 |\n", encoding="utf-8")
    monkeypatch.delenv("CAPTIONBENCH_NO_TABLE", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return root


def records(root):
    return [json.loads(line) for line in (root / "calls.jsonl").read_text().splitlines()]


def calls(root):
    return [record["call"] for record in records(root)]


def test_pip_installs_every_extra_and_runs_again_only_after_a_change(root):
    assert [bootstrap.main(["setup"], root) for _ in range(2)] == [0, 0]
    assert calls(root) == [INSTALL, [FETCH], [FETCH]]
    with (root / "pyproject.toml").open("a") as file:
        file.write("# changed\n")
    bootstrap.main(["setup"], root)
    assert calls(root).count(INSTALL) == 2


def test_a_failed_install_stops_and_is_finished_next_time(root, monkeypatch, capsys):
    monkeypatch.setenv("FAILING", "pip")
    assert bootstrap.main(["run"], root) == 1
    assert "error: pip could not install" in capsys.readouterr().err
    monkeypatch.delenv("FAILING")
    assert bootstrap.main(["setup"], root) == 0
    assert calls(root) == [INSTALL, INSTALL, [FETCH]]


def test_run_survives_a_failed_fetch_and_ends_with_the_table(root, monkeypatch, capsys):
    monkeypatch.setenv("FAILING", FETCH)
    assert bootstrap.main(["run"], root) == 0
    assert calls(root) == [INSTALL, [FETCH, "--no-retry"], ["dvc", "repro"]]
    dvc = records(root)[-1]
    assert Path(dvc["PATH"].split(os.pathsep)[0]).parent == root / ".venv"
    assert dvc["CAPTIONBENCH_NO_TABLE"] == "1"
    assert capsys.readouterr().out.endswith("| CIDEr ×100 |\n")


def test_a_failed_run_keeps_its_status_and_shows_no_old_table(root, monkeypatch, capsys):
    monkeypatch.setenv("FAILING", "dvc")
    assert bootstrap.main(["run"], root) == 3
    assert "CIDEr" not in capsys.readouterr().out


def test_the_table_prints_on_an_ascii_console(root, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    assert bootstrap.main(["run"], root) == 0
    assert b"| CIDEr ?100 |" in console.buffer.getvalue()


def test_test_passes_on_arguments_and_status(root, monkeypatch):
    monkeypatch.setenv("FAILING", "pytest")
    assert bootstrap.main(["test", "-k", "a or b"], root) == 3
    assert calls(root)[-1] == ["pytest", "-k", "a or b"]
    assert records(root)[-1]["CAPTIONBENCH_NO_TABLE"] is None


def test_lowest_tests_every_floor_in_an_environment_of_its_own(root, monkeypatch):
    monkeypatch.setattr(bootstrap, "OLDEST_PYTHON", sys.version_info[:2])
    venv.create(root / ".venv/lowest", symlinks=os.name != "nt")
    (root / "pyproject.toml").write_text(
        '[project]\ndependencies = ["a>=1.2", "b>=3,<4", "c==5"]\n'
        '[project.optional-dependencies]\nhf = ["d>=6"]\ndev = []\n'
    )
    assert bootstrap.main(["lowest", "-x"], root) == 0
    assert calls(root) == [
        [*INSTALL, "a==1.2", "b==3,<4", "c==5", "d==6"],
        [FETCH, "--no-retry"],
        ["pytest", "--ignore=tests/stages", "-x"],
    ]
    used = {Path(record["PATH"].split(os.pathsep)[0]).parent for record in records(root)}
    assert used == {root / ".venv/lowest"}
    assert not (root / ".venv/installed.sha256").exists()


def test_every_dependency_has_a_floor_to_try():
    required, extras = bootstrap.Project(bootstrap.ROOT)._requirements()
    declared = [line for lines in (required, *extras.values()) for line in lines]
    assert declared == [line for line in declared if ">=" in line or "==" in line]


def test_lowest_asks_for_the_oldest_python(root, monkeypatch, capsys):
    monkeypatch.setattr(bootstrap, "OLDEST_PYTHON", (3, 1))
    assert bootstrap.main(["lowest"], root) == 1
    assert "`make lowest PYTHON=python3.1`" in capsys.readouterr().err


@pytest.mark.parametrize(("machine", "status"), [("x86_64", 1), ("arm64", 0)])
def test_an_intel_mac_is_told_before_pip_runs(root, machine, status, monkeypatch, capsys):
    monkeypatch.setattr(bootstrap.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(bootstrap.platform, "machine", lambda: machine)
    assert bootstrap.main(["setup"], root) == status
    assert ("a Python for Intel Macs" in capsys.readouterr().err) == bool(status)
    assert (root / "calls.jsonl").exists() != bool(status)


def test_an_old_python_is_told_what_it_needs(root, monkeypatch, capsys):
    monkeypatch.setattr(bootstrap, "OLDEST_PYTHON", (3, 99))
    assert bootstrap.main(["setup"], root) == 1
    assert "needs Python 3.99 or newer" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[], ["instal"], ["setup", "now"]])
def test_a_wrong_command_gets_the_usage(tmp_path, arguments, capsys):
    assert bootstrap.main(arguments, tmp_path) == 2
    assert "python bootstrap.py setup" in capsys.readouterr().err
