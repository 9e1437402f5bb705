"""Estimates of time are judged in benchmarks/. Here are their disk, and when they are shown."""

import json
import re
import shutil

import pytest
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.datasets.demo import write_demo
from captionbench.experiment import schedule
from captionbench.experiment import timing as timing_module
from projects import FIRST, NO_JAVA

TINY = {
    "extract": {"weights": "random", "size": 64},
    "model": {"hidden_size": 64},
    "train": {"epochs": 1},
    "score": {"spice": "none"},
    "finetune": {"decoders": ["nic"], "epochs": 1},
    "variants": {
        "longer": {"decoder": "attention", "self_critical": {"epochs": 1}},
        "together": {"ensemble": "all"},
    },
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    write_demo(tmp_path / "photos", {"train": 60, "val": 4, "test": 4})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    monkeypatch.setattr(timing_module, "SECONDS_OF_A_TRIAL", 0.01)
    monkeypatch.setattr(schedule, "LONG_SECONDS", 0)
    return lambda out: cb.run("photos", FIRST, ["nic", "longer"], out=out, **TINY)


def test_a_long_run_says_what_it_will_take_counts_down_and_gives_the_same_models(
    run, monkeypatch, capsys, tmp_path
):
    plain = run("plain")
    assert "whole run" not in capsys.readouterr().out
    monkeypatch.setattr(schedule, "FEWEST_PHOTOS_IN_ALL_CELLS", 0)
    assert run("timed").table.equals(plain.table)
    said = capsys.readouterr().out
    assert said.count("7 step(s) would run, in about ") == 1
    assert "could not be built" not in said
    counted = re.findall(r"Step (\d) of 7: (\w+) .* About .+ of the whole run is left", said)
    stages = ["extract", "train", "finetune", "train", "score", "score", "ensemble"]
    assert counted == list(zip("1234567", stages, strict=True))
    run("timed")
    assert "whole run" not in capsys.readouterr().out

    command = ["plan", "plain", "--json", "-S", "runtime.store=empty"]
    for folder in ("run", "compare", "ensembles"):
        shutil.rmtree(tmp_path / "plain/data" / folder, ignore_errors=True)
    steps = json.loads(CliRunner().invoke(app, command).stdout)
    assert all(step["seconds"] > 0 for step in steps)
    store = tmp_path / "timed/data/store"
    for stage, pattern in (("extract", "extract/*/*.h5"), ("train", "[ts]*/*/model.safetensors")):
        written = sum(file.stat().st_size for file in store.glob(pattern))
        foreseen = sum(step["bytes"] for step in steps if step["stage"] == stage)
        assert 1 / 1.5 < foreseen / written < 1.5
