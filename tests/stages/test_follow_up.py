"""Further seeds and the model of all photos, under real DVC and on Dask's workers."""

import json

import pandas as pd
import pytest

from projects import FIRST, Project, stages_run, trained


def test_further_seeds_are_spread_and_are_outputs_like_any_other(tmp_path, warm):
    pytest.importorskip("distributed", reason="needs the extra `dask`")
    project = Project(tmp_path, warm)
    project.edit_params({"decoders": ["nic", "gru"], "score.further_seeds": True})
    assert "More training may follow" in project.run("captionbench", "plan")
    output = project.spread(workers=2)
    assert "4 job(s) on 2 worker(s)" in output
    assert trained(output) == []
    seeds = pd.read_csv(project.root / "metrics/comparison.csv")["seeds"]
    assert len(json.loads(project.read("data/follow_up/seeds.json"))) == seeds.sum() - 2 >= 4
    assert "Running stage 'follow_up'" not in project.dvc("repro")

    project.commit()
    clone = project.clone(tmp_path / "clone")
    clone.dvc("cache", "dir", str(project.root / ".dvc/cache"))
    clone.dvc("checkout")
    name = json.loads(clone.read("metrics/scores.json"))["recommended"]["name"]
    assert name in clone.run("captionbench", "export", "model")
    assert clone.run("captionbench", "plan").startswith("Nothing would run")


def test_the_final_model_has_every_phase_of_its_row(tmp_path, warm):
    project = Project(tmp_path, warm)
    changes = {"data.folds": 2, "train.epochs": 2, "finetune.epochs": 1}
    project.edit_params(changes | {"finetune.decoders": ["nic"]})
    phases = [one for one in trained(project.dvc("repro")) if "all photos" in one]
    assert phases == [f"{phase} {FIRST} nic on all photos" for phase in ("train", "finetune")]
    photo = next((project.photos / "images").iterdir())
    assert "follow_up/final" in project.run("captionbench", "caption", str(photo))

    rewarded = {"decoder": "nic", "self_critical": {"epochs": 1}}
    project.edit_params({"finetune.decoders": [], "decoders": ["sc"], "variants.sc": rewarded})
    output = project.dvc("repro")
    assert [one for one in trained(output) if "all photos" in one] == [
        f"self-critical {FIRST} sc on all photos"
    ]
    assert "report" in stages_run(output)
    assert not (project.root / "data/follow_up/final/encoder.safetensors").exists()
