"""A project from `captionbench init` has no Makefile, so its advice must work without one."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

from captionbench.core.installation import LIBRARY, SOURCE_FILES
from captionbench.scoring.tools import Tools

MAKE = re.compile(r"\bmake (setup|run|test|lowest)\b")


def test_no_message_names_a_target_of_make():
    naming = {
        file.relative_to(LIBRARY).as_posix()
        for file in LIBRARY.rglob("*.py")
        if MAKE.search(ast.unparse(ast.parse(file.read_bytes())))  # without the comments
    }
    assert not naming
    copied = [SOURCE_FILES / "params.yaml", SOURCE_FILES / "dvc.yaml"]
    copied += [*SOURCE_FILES.glob("stages/*.py"), *SOURCE_FILES.glob("studies/*.yaml")]
    copied += LIBRARY.rglob("*.html")
    assert not [file for file in copied if MAKE.search(file.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("is_clone", [False, True])
def test_a_stage_that_lacks_the_library_names_bootstrap_only_in_a_clone(tmp_path, is_clone):
    shutil.copytree(SOURCE_FILES / "stages", tmp_path / "stages")
    if is_clone:
        (tmp_path / "pipeline/captionbench").mkdir(parents=True)
    command = [sys.executable, "-IS", tmp_path / "stages/run.py", "preflight"]
    message = subprocess.run(command, capture_output=True, text=True).stderr
    assert "Activate the environment" in message
    assert ("`python bootstrap.py setup`" in message) == is_clone


def test_the_fetch_is_not_advised_where_it_would_refuse(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    warning = Tools(java=None, parser=None).warning("none")
    assert warning.endswith("With a network connection, install Java 8 or newer.")
