"""Data in the shape of public tools' and data sets' files, with drawn photos and made-up captions.

Each folder of `tests/cases` has `data` and `expected.json`, which says what the data stands for.
"""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from captionbench.cli import app
from captionbench.datasets.photos import open_photo
from captionbench.scoring import tools

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = {p.parent.name: json.loads(p.read_text()) for p in sorted(CASES.glob("*/expected.json"))}


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)


@pytest.mark.parametrize("case", [case for case in EXPECTED if "score" not in EXPECTED[case]])
def test_a_data_folder_is_read(case):
    expected, data = EXPECTED[case], CASES / case / "data"
    if "asks" in expected:
        assert expected["asks"] in run("check", data).stderr
    found = json.loads(run("check", data, *expected.get("options", ())).stdout)
    assert found["ok"], found["problems"]
    for key in ("images", "captions"):
        assert sum(found[key].values()) == expected[key]
    if "splits" in expected:
        assert (found["images"], found["drawn_splits"]) == (expected["splits"], [])


@pytest.mark.parametrize("case", [case for case in EXPECTED if "score" in EXPECTED[case]])
def test_results_are_scored(case, monkeypatch):
    monkeypatch.setattr(tools, "available_tools", lambda: tools.Tools(None, None))
    monkeypatch.chdir(CASES / case / "data")
    result = run("score", *EXPECTED[case]["score"], "--metric", "cider")
    assert result.exit_code == 0, result.stderr
    assert json.loads(result.stdout)["cider"] == pytest.approx(EXPECTED[case]["cider"], abs=0.01)


def test_a_scan_in_which_zero_is_white():
    scan = open_photo(CASES / "tiff-16-bit-white-is-zero/data/0.tif")
    assert [scan.getpixel((x, 0))[0] for x in (0, 1)] == [255, 0]
