"""Fetching, with stand-ins for the installers: no test here uses the network."""

import sys
import sysconfig

import pytest

from captionbench.scoring.fetch.installers import installers
from captionbench.scoring.fetch.missing import FetchError, WantedTool, fetch_missing
from captionbench.scoring.fetch.wanted import install_java, install_model

FAKE_CONDA = """
from pathlib import Path
assert sys.argv[sys.argv.index("--channel") + 1] == "conda-forge"
assert "--override-channels" in sys.argv
prefix = Path(sys.argv[sys.argv.index("--prefix") + 1])
model = ["site-packages/en_core_web_sm", "site-packages/en_core_web_sm-3.8.0.dist-info"]
for folder in model if "--no-deps" in sys.argv else ["bin"]:
    (prefix / folder).mkdir(parents=True)
"""


class Thing:
    """A tool with three routes, of which only the one named `works` brings it."""

    def __init__(self, works=None):
        self.works, self.tried = works, []
        routes = {name: self.route(name) for name in "abc"}
        self.tool = WantedTool("thing", "the thing", lambda: self.works in self.tried, routes)

    def route(self, name):
        def fetch(scratch):
            self.tried.append(name)
            (scratch / "download").mkdir()
            if name == "a":
                raise FetchError("no network")

        return fetch


def test_routes_are_tried_until_the_tool_works_and_leave_nothing_behind(tmp_path):
    (tmp_path / "fetch-thing/download").mkdir(parents=True)
    thing = Thing(works="b")
    for _ in range(2):
        fetch_missing([thing.tool], tmp_path, retry=True)
    assert thing.tried == ["a", "b"]
    assert list(tmp_path.iterdir()) == []


def test_a_failure_is_one_note_and_is_retried_only_when_asked(tmp_path, capsys):
    thing = Thing()
    for _ in range(2):
        fetch_missing([thing.tool], tmp_path, retry=False)
    printed = capsys.readouterr()
    assert thing.tried == ["a", "b", "c"]
    assert printed.out.count("Could not fetch the thing") == 1
    assert "warning" not in printed.out + printed.err
    assert "a: no network" in (tmp_path / "fetch-thing-failed.log").read_text()

    fetch_missing([Thing(works="c").tool], tmp_path, retry=True)
    assert list(tmp_path.iterdir()) == []


def test_a_conda_program_puts_both_tools_in_the_environment(fake_program, tmp_path, monkeypatch):
    venv = tmp_path / "my venv"
    (venv / "site/en_core_web_sm/left-by-an-interruption").mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(fake_program(FAKE_CONDA, "path/mamba").parent))
        patch.setattr(sys, "prefix", str(venv))
        patch.setattr(sysconfig, "get_path", lambda _: str(venv / "site"))
        available = installers()
        install_java(available["mamba"], tmp_path / "first")
        install_model(available["mamba"], tmp_path / "second")
    assert list(available) == ["mamba", "py-rattler"]
    assert {path.relative_to(venv).as_posix() for path in venv.rglob("*")} == {
        "java",
        "java/bin",
        "site",
        "site/en_core_web_sm",
        "site/en_core_web_sm-3.8.0.dist-info",
    }


def test_a_failed_installer_is_reported_in_its_own_words(fake_program, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(fake_program("sys.exit('offline')", "path/conda").parent))
    with pytest.raises(FetchError, match="offline"):
        installers()["conda"]("openjdk", tmp_path, True)
