import os
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from captionbench.scoring.java import find_java


@pytest.fixture(scope="session")
def java() -> Path:
    return find_java() or pytest.skip("needs Java; run `make setup`")


@pytest.fixture
def fake_program(tmp_path: Path) -> Callable[..., Path]:
    """Makes an executable from Python source, to stand for a JVM or an installer."""
    if os.name == "nt":
        pytest.skip("needs executable scripts, which Windows lacks")

    def make(source: str, name: str = "java") -> Path:
        program = tmp_path / name
        program.parent.mkdir(parents=True, exist_ok=True)
        script = program.with_suffix(".py")
        script.write_text(f"import sys, time\n{source}\n", encoding="utf-8")
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{script}" "$@"\n')
        program.chmod(0o755)
        return program

    return make
