"""Estimates of time are judged in benchmarks/. Here are their disk, and when they are shown."""

import json
import re
import shutil
from itertools import count

import pytest
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.datasets.demo import write_demo
from captionbench.experiment import countdown, trials
from projects import FIRST, NO_JAVA

TINY = {
    "extract": {"weights": "random", "size": 64},
    "model": {"hidden_size": 64},
    "train": {"epochs": 1},
    "score": {"spice": "none", "further_seeds": False},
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
    return lambda: cb.run("photos", FIRST, ["nic", "longer"], out="out", **TINY)


def test_a_run_counts_down_by_its_own_rates_and_a_plan_foresees_its_disk(
    run, monkeypatch, capsys, tmp_path
):
    with monkeypatch.context() as patch:
        patch.delattr(trials, "_timed")  # A run times no trial.
        patch.setattr(countdown, "monotonic", count(0, 600).__next__)  # ten minutes a task
        run()
    assert re.findall("^Step .*", capsys.readouterr().out, re.MULTILINE) == [
        f"Step 2 of 7: train {FIRST} nic seed 0.",
        f"Step 3 of 7: finetune {FIRST} nic seed 0. About 20 min of the whole run is left, and 4 "
        "step(s) of unknown length.",
        f"Step 4 of 7: train {FIRST} longer seed 0. About 20 min of the whole run is left, and 3 "
        "step(s) of unknown length.",
        f"Step 5 of 7: score {FIRST} nic seed 0.",
        f"Step 6 of 7: score {FIRST} longer seed 0.",
        "Step 7 of 7: ensemble together.",
    ]
    run()
    assert "Step " not in capsys.readouterr().out

    monkeypatch.setattr(trials, "SECONDS_OF_A_TRIAL", 0.01)
    for folder in ("run", "ensembles"):
        shutil.rmtree(tmp_path / "out/data" / folder)
    command = ["plan", "out", "--json", "-S", "runtime.store=empty"]
    steps = json.loads(CliRunner().invoke(app, command).stdout)
    assert [step["seconds"] is not None for step in steps] == [True] * 7
    store = tmp_path / "out/data/store"
    for stage, pattern in (("extract", "extract/*/*.h5"), ("train", "[ts]*/*/model.safetensors")):
        written = sum(file.stat().st_size for file in store.glob(pattern))
        foreseen = sum(step["bytes"] for step in steps if step["stage"] == stage)
        assert 1 / 1.5 < foreseen / written < 1.5


def test_a_short_run_is_not_counted_but_is_warned_of_a_small_disk(run, monkeypatch, capsys):
    monkeypatch.setattr(countdown, "monotonic", count().__next__)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(9, 9, 2e6))
    settings = {"extract": {"weights": "random"}, "train": {"epochs": 1}}
    with pytest.raises(cb.UserError, match="is free"):  # at the extraction's first batch
        cb.run("photos", ["squeezenet1_0", "resnet50"], "nic", **settings)
    said = capsys.readouterr()
    assert "Step " not in said.out
    # 68 photos × 2 bytes × 50 × (512 + 2048)
    assert "This run needs about 17.4 MB" in said.err
