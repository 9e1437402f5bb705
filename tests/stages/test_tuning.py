"""`lora` under real DVC, whose matrix has a stage even for an encoder that it cannot tune."""

import json

import pytest

from language_models import SIZE, save_language_model
from projects import FIRST, Project, extracted, stages_run, trained

TINY = "hf:org/tiny"


def test_lora_is_planned_spread_and_reproduced_beside_an_encoder_without_a_language_model(
    tmp_path, warm
):
    pytest.importorskip("distributed", reason="needs the extra `dask`")
    project, base = Project(tmp_path, warm), save_language_model("llava", tmp_path / "base")
    plain = {"encoder": FIRST, "extract": {"weights": "random", "size": 64}}
    grid = {"encoder": TINY, "compare": ["plain"], "decoders": ["lora"], "train.epochs": 1}
    of_base = {"extract.weights": str(base), "extract.size": SIZE, "variants": {"plain": plain}}
    project.edit_params(grid | of_base)
    foreseen = project.run("captionbench", "plan")
    assert f"{TINY} lora seed 0" in foreseen
    assert "plain" not in foreseen

    assert "2 job(s)" in project.spread(workers=1)
    assert set(json.loads(project.read("metrics/scores.json"))) == {"lora", "recommended"}
    assert stages_run(project.dvc("repro")) == set()
    project.commit()

    output = project.dvc("exp", "run", "-S", "decoders=[lora,nic]")
    assert sorted(trained(output)) == [f"train {TINY} nic", "train plain nic"]
    assert extracted(output) == 24  # by the plain encoder alone
    assert "Before tuning" in output
    assert "nic.cider" in project.dvc("metrics", "diff")
