import subprocess
import sys
from pathlib import Path

from captionbench.scoring.java import find_java
from captionbench.scoring.tools import Tools


def test_java_is_the_first_that_runs_of_venv_java_home_and_path(
    fake_program, tmp_path, monkeypatch
):
    names = ["venv/java/bin/java", "home/bin/java", "path/java"]
    for name in names:
        fake_program("", name)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "prefix", str(tmp_path / "venv"))
        patch.setenv("JAVA_HOME", str(tmp_path / "home"))
        patch.setenv("PATH", str(tmp_path / "path"))
        for name in names:
            assert find_java() == tmp_path / name
            fake_program("sys.exit('Unable to locate a Java Runtime.')", name)
        assert find_java() is None


def test_the_warning_names_all_that_is_lost_and_the_remedy():
    warning = Tools(java=None, parser=None).warning("spacy")
    for words in ("Java", "meteor", "'regex'", "en_core_web_sm", "spice_spacy", "scoring.fetch"):
        assert words in warning
    assert "\n" not in warning


def test_the_warning_names_only_what_is_wanted_and_missing():
    assert Tools(Path("java"), "en_core_web_sm 3.8.0").warning("spacy") is None
    assert Tools(Path("java"), None).warning("none") is None
    assert "Java" not in Tools(Path("java"), None).warning("spacy")
    assert "spaCy" not in Tools(None, None).warning("none")


def test_looking_for_tools_imports_no_heavy_library():
    source = """
import sys
from captionbench.scoring.tools import available_tools
import captionbench.scoring.registry, captionbench.scoring.settings
available_tools()
slow = {"numpy", "spacy", "torch", "captionbench.scoring.spice", "captionbench.scoring.tokenizers"}
print(sorted(slow & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", source], text=True).strip() == "[]"
