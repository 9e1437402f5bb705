import subprocess
import sys

from typer.testing import CliRunner

from captionbench import __version__
from captionbench.cli import app


def test_version():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"captionbench {__version__}\n")


def test_help_lists_commands_and_imports_nothing_heavy():
    source = """
import atexit, sys
atexit.register(lambda: print(sorted({"numpy", "pandas", "spacy", "torch"} & set(sys.modules))))
from captionbench.cli import main
main()
"""
    printed = subprocess.check_output([sys.executable, "-c", source, "--help"], text=True)
    assert "score" in printed.partition("Commands")[2]
    assert printed.splitlines()[-1] == "[]"
