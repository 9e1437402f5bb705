"""A project from `captionbench init` has no Makefile, so its advice must work without one."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from captionbench.core.installation import LIBRARY, SOURCE_FILES
from captionbench.scoring.tools import Tools

MAKE = re.compile(r"\bmake (setup|run|test|lowest)\b")
# Stands for conda. Its Java answers every call with a version.
CONDA = """#!/bin/sh
PATH=/usr/bin:/bin
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" "$2/en_core_web_sm" "$2/en_core_web_sm-3.8.0.dist-info"
printf 'Name: en_core_web_sm\\nVersion: 3.8.0\\n' > "$2/en_core_web_sm-3.8.0.dist-info/METADATA"
printf '#!/bin/sh\\necho "openjdk version \\\\"11.0.1\\\\"" >&2\\n' > "$2/bin/java"
chmod +x "$2/bin/java"
"""
WARNING = "from captionbench.scoring import tools; print(tools.available_tools().warning('spacy'))"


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


@pytest.mark.skipif(os.name == "nt", reason="needs executable scripts, which Windows lacks")
def test_following_the_warning_on_java_ends_it(tmp_path):
    environment, conda = tmp_path / "my env", tmp_path / "conda"
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(f"{LIBRARY.parent}\n{sysconfig.get_path('purelib')}")
    conda.write_text(CONDA)
    conda.chmod(0o755)
    in_project = {"cwd": tmp_path, "env": {"PATH": str(tmp_path)}, "text": True}
    ask = [environment / "bin/python", "-c", WARNING]

    warning = subprocess.check_output(ask, **in_project)
    assert "No working Java" in warning
    subprocess.run(re.search("run `(.+?)`", warning)[1], shell=True, check=True, **in_project)
    assert subprocess.check_output(ask, **in_project) == "None\n"


def test_the_fetch_is_not_advised_where_it_would_refuse(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    warning = Tools(java=None, parser=None).warning("none")
    assert warning.endswith("With a network connection, install Java 8 or newer.")
