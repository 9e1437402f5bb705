import os
import subprocess
import sys
from pathlib import Path

import pytest

from captionbench.core.plugins import plugins_loaded
from captionbench.core.syntax import syntax_digest

SOURCE = '''
import functools
from dataclasses import dataclass
from math import floor as rounded

import helper

SCALE, TABLE, CALLS = 2, {"a": 1}, []


@dataclass
class Argument:
    def size(self):
        return 10


@functools.cache
def cached():
    return 11


def made(factor):
    return lambda value: value * factor


TRIPLE = made(3)


class Base:
    width = 4

    @property
    def area(self):
        return 12


class Mine(Base):
    """A docstring."""

    def run(self, given: Argument, rate=0.5) -> int:
        """Another."""
        from later import offset

        CALLS.append(1)  # a comment
        if not given:
            message = f"no {given}"
            raise ValueError(message + " at all")
        print("running")
        total: int = rounded(SCALE * TABLE["a"]) + helper.used() + offset() + cached()
        return TRIPLE(total) + len("b h i, b j")


class Other(Base):
    def run(self):
        return 13
'''
FILES = {
    "mine.py": SOURCE,
    "helper.py": "def used():\n    return 14\n\n\ndef unused():\n    return 15\n",
    "later.py": "def offset():\n    return 16\n",
}


def digest(folder, old="", new=""):
    folder.mkdir()
    assert sum(text.count(old) for text in FILES.values()) == 1 or not old
    for name, text in FILES.items():
        (folder / name).write_text(text.replace(old, new))
    with plugins_loaded([folder / "mine.py"]):
        module = sys.modules["mine.py"]
        before = syntax_digest(module.Mine)
        module.Mine().run(True)
        assert syntax_digest(module.Mine) == before, "running it changes nothing"
        return before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# a comment", "\n\n"),
        ("A docstring", "Words"),
        ("Another.", "More words."),
        ('"running"', '"going"'),
        ("no {given}", "none of {given}"),
        (" at all", ""),
        ("total: int", "total"),
        ("-> int", "-> float"),
        ("return 13", "return 0"),
        ("return 15", "return 0"),
        ("import helper", "import helper, os"),
    ],
)
def test_what_computes_nothing_here_does_not_count(tmp_path, old, new):
    assert digest(tmp_path / "a") == digest(tmp_path / "b", old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 2, {", "= 5, {"),
        ('{"a": 1}', '{"a": 5}'),
        ("floor as", "ceil as"),
        ("made(3)", "made(5)"),
        ("value * factor", "value + factor"),
        ("width = 4", "width = 5"),
        ("rate=0.5", "rate=0.6"),
        ("b h i, b j", "b h j, b i"),
        ("if not given", "if given is None"),
        *((f"return {number}", "return 0") for number in (10, 11, 12, 14, 16)),
    ],
)
def test_all_that_it_uses_counts(tmp_path, old, new):
    assert digest(tmp_path / "a") != digest(tmp_path / "b", old, new)


def test_code_without_a_file_counts_by_what_is_in_memory():
    def defined(body):
        scope = {"__name__": "__main__"}
        exec(f"def f(x):\n    {body}", scope)
        return syntax_digest(scope["f"])

    assert defined("return x + 1") == defined("return x + 1  # again") != defined("return x + 2")


def test_a_file_that_was_edited_after_its_import_is_not_taken_for_the_code(tmp_path):
    def loaded(edit):
        file.write_text("def f():\n    return 1\n")
        with plugins_loaded([file]):
            file.write_text("def f():\n    return 2\n") if edit else None
            return syntax_digest(sys.modules["f.py"].f)

    file = tmp_path / "f.py"
    stale = loaded(edit=True)
    with plugins_loaded([file]):
        assert syntax_digest(sys.modules["f.py"].f) != stale


def test_it_is_the_same_in_every_process():
    source = (
        "from captionbench.core.syntax import syntax_digest\n"
        "from byte_decoder import ByteDecoder\n"
        "print(syntax_digest(ByteDecoder))"
    )
    command, here = [sys.executable, "-c", source], Path(__file__).parents[1] / "decoders"
    found = {
        subprocess.check_output(command, cwd=here, env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(found) == 1
