import json
import subprocess
import sys

from typer.testing import CliRunner

from captionbench.cli import app


def test_the_list_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from captionbench.cli import main; main()"
    listed = subprocess.check_output([sys.executable, "-c", code, "encoders"], text=True)
    rows = [" ".join(line.split()) for line in listed.splitlines()]
    assert "densenet161 28,681,000 224 49 x 2208 2208 timm tv_in1k" in rows


def test_the_list_as_json():
    rows = {
        row["name"]: row for row in json.loads(CliRunner().invoke(app, "encoders --json").stdout)
    }
    assert len(rows) == 28
    assert (rows["alexnet"]["regions"], rows["alexnet"]["pooled"]) == ([36, 256], 4096)
