import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from ruamel.yaml import YAML

from captionbench.core.storage import file_digest
from captionbench.scoring.tools import available_tools
from projects import FIRST, NO_JAVA, SECOND, stages_run

pytestmark = pytest.mark.xdist_group("dvc")


def replace_in(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def test_first_run_without_java_finishes_with_one_warning_and_the_table(project, first_run):
    output = first_run[1]
    assert output.count("No working Java") == 1
    assert "make setup" in output
    assert "The committed scores are of other data" in output
    assert "; now 4 test images of" in output
    assert project.read("metrics/comparison.md") in output
    assert f"{FIRST} (random weights)" in output
    assert "regex, a stand-in" in output
    metrics = json.loads(project.read("metrics/scores.json"))["nic"]
    assert set(metrics) == {"bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider", "val_cider"}
    assert metrics["bleu1"] > 5
    committed = project.git("ls-files", "data", "metrics")
    assert not re.search(r"\.(h5|safetensors|jpg|html)$", committed, re.MULTILINE)
    page = project.read("metrics/report.html")
    assert "Random weights" in page
    assert page.count("data:image/jpeg") == 4
    assert "Images/s" in page
    assert "speed" not in project.read("metrics/scores.json") + project.read(
        "metrics/comparison.csv"
    )
    assert "One human caption" in output
    plots = json.loads(project.dvc("plots", "show", "--json"))["data"]
    curve = plots["Validation CIDEr"][0]["content"]["data"]["values"]
    assert {point["run"] for point in curve} == {f"{FIRST} nic seed 0"}


def test_nothing_runs_again_for_a_new_device_or_another_decoders_setting(project):
    project.edit_params({"runtime.device": "cpu", "runtime.workers": 1, "model.window": 20})
    assert stages_run(project.dvc("repro")) == set()


def test_exp_run_metrics_diff_and_moving_encoders(project):
    old = json.loads(project.read("metrics/scores.json"))["nic"]["cider"]
    output = project.dvc("exp", "run", "-S", f"encoder={SECOND}", "-S", f"compare=[{FIRST}]")
    assert stages_run(output) == {
        f"extract@{SECOND}",
        f"train@{SECOND}-nic-0",
        f"score@{SECOND}",
        "report",
    }
    assert "committed scores" not in output
    (experiment,) = project.git(
        "for-each-ref",
        "--format=%(objectname)",
        "--sort=-creatordate",
        "--count=1",
        "refs/exps/*/*/*",
    ).split()
    assert "report.html" not in project.git("ls-tree", "-r", experiment, "metrics")
    table = pd.read_csv(project.root / "metrics/comparison.csv", index_col="encoder")
    assert table.loc[FIRST, "cider"] == old
    diff = json.loads(project.dvc("metrics", "diff", "--all", "--json"))
    change = diff[str(Path("metrics/scores.json"))]["nic.cider"]
    assert (change["old"], change["new"]) == (old, table.loc[SECOND, "cider"])

    project.edit_params({"encoder": FIRST, "compare": [FIRST, SECOND]})
    assert stages_run(project.dvc("repro")) == {"report"}
    moved = pd.read_csv(project.root / "metrics/comparison.csv", index_col="encoder")
    pd.testing.assert_frame_equal(moved.sort_index(), table.sort_index())


@pytest.mark.long
def test_a_new_decoder_and_seed_train_only_their_cells(project):
    project.edit_params({"decoders": ["nic", "attention"], "seeds": [0, 1]})
    output = project.dvc("repro")
    new_cells = {f"train@{FIRST}-{cell}" for cell in ("nic-1", "attention-0", "attention-1")}
    assert stages_run(output) == new_cells | {f"score@{FIRST}", "report"}
    table = pd.read_csv(project.root / "metrics/comparison.csv")
    assert table[["decoder", "seeds"]].to_numpy().tolist() == [["nic", 2], ["attention", 2]]
    assert (table["cider_low"] <= table["cider"]).all()
    assert (table["cider"] <= table["cider_high"]).all()
    assert table["cider_sd"].notna().all()
    assert '<span data-map="' in project.read("metrics/report.html")


@pytest.mark.long
def test_a_new_test_caption_only_rescores(project):
    replace_in(project.photos / "captions.txt", "test_0000.jpg#0\t", "test_0000.jpg#0\tLook: ")
    assert stages_run(project.dvc("repro")) == {"prepare", f"score@{FIRST}", "report"}


@pytest.mark.long
def test_a_new_training_caption_retrains_but_extracts_nothing(project):
    replace_in(project.photos / "captions.txt", "train_0000.jpg#0\t", "train_0000.jpg#0\tLook: ")
    assert stages_run(project.dvc("repro", "train")) == {"prepare", f"train@{FIRST}-nic-0"}


@pytest.mark.long
def test_a_new_photo_is_extracted(project):
    features = project.root / f"data/run/features/{FIRST}.h5"
    before = features.read_bytes()
    Image.new("RGB", (90, 60), "pink").save(project.photos / "images/train_0003.jpg")
    assert stages_run(project.dvc("repro", "extract")) == {"prepare", f"extract@{FIRST}"}
    assert features.read_bytes() != before


def test_changed_code_reruns_its_stage_which_gives_the_same_model(project):
    with (project.root / "pipeline/captionbench/decoders/nic.py").open("a") as file:
        file.write("# changed\n")
    assert stages_run(project.dvc("repro", "train")) == {f"train@{FIRST}-nic-0"}
    lock = "dvc.lock"
    old, new = (YAML().load(t) for t in (project.git("show", f"HEAD:{lock}"), project.read(lock)))
    stage = f"train@{FIRST}-nic-0"
    assert new["stages"][stage]["outs"] == old["stages"][stage]["outs"]


@pytest.mark.long
def test_a_queued_run_uses_its_snapshot_of_the_code_and_finds_the_data(project):
    source = project.root / "pipeline/captionbench/reporting/markdown.py"
    replace_in(source, "# Comparison", "# Snapshot")
    project.dvc("exp", "run", "--queue", "--name", "queued")
    replace_in(source, "# Snapshot", "# Live")
    output = project.dvc("exp", "run", "--run-all")
    assert stages_run(output) == {"report"}
    (commit,) = project.git(
        "for-each-ref", "--format=%(objectname)", "refs/exps/*/*/queued"
    ).split()
    assert project.git("show", f"{commit}:metrics/comparison.md").startswith("# Snapshot")


@pytest.mark.skipif(sys.platform != "linux", reason="finds DVC's own Python through /proc")
def test_stages_run_when_the_python_on_path_lacks_the_library(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    path = os.pathsep.join([str(tmp_path / "bin"), os.environ["PATH"]])
    output = project.dvc("repro", "--force", "prepare", environment={**NO_JAVA, "PATH": path})
    assert "train 16 (80), val 4 (20), test 4 (20)" in output


def test_with_the_tools_installed_their_metrics_come_without_retraining(project):
    tools = available_tools()
    if not (tools.java and tools.parser):
        pytest.skip("needs Java and the spaCy model; run `make setup`")
    project.edit_params({"score.spice": "spacy", "score.split": "val", "caption.beam": 2})
    output = project.dvc("repro", environment={})
    assert stages_run(output) == {f"score@{FIRST}", "report"}
    metrics = json.loads(project.read("metrics/scores.json"))["nic"]
    assert metrics["meteor"] > 0
    assert "spice_spacy" in metrics
    assert metrics["val_cider"] == metrics["cider"]
    assert "tokenizer: ptb" in output


@pytest.mark.long
def test_fine_tuning_is_a_step_of_its_own_whose_encoder_captions(project):
    project.edit_params({"finetune.decoders": ["nic"], "finetune.epochs": 1})
    output = project.dvc("repro")
    assert stages_run(output) == {f"finetune@{FIRST}-nic-0", f"score@{FIRST}", "report"}
    assert f"{FIRST} (random weights, fine-tuned)" in output
    (cell,) = json.loads(project.read("metrics/provenance.json"))["cells"]
    encoder = project.root / f"data/run/models/{FIRST}/nic/seed0-tuned/encoder.safetensors"
    assert cell["features"]["tuned_sha256"] == file_digest(encoder)


def test_a_self_critical_row_reuses_its_first_phase_and_joins_an_ensemble(project):
    def trainings(output):
        return set(re.findall(r"^((?:train|self-critical) .*) \(cpu", output, re.MULTILINE))

    listed = [{"encoder": FIRST, "decoder": "tuned"}, {"encoder": SECOND, "decoder": "nic"}]
    variants = {
        "tuned": {"decoder": "nic", "self_critical": {"epochs": 2}},
        "pair": {"ensemble": listed, "weights": [2, 1]},
        "fitted": {"ensemble": "all"},
    }
    project.edit_params({"variants": variants, "compare": [SECOND], "decoders": ["tuned", "nic"]})
    output = project.dvc("repro")
    assert {name for name in trainings(output) if FIRST in name} == {f"self-critical {FIRST} tuned"}
    assert sum(name.startswith("train") for name in trainings(output)) <= 1
    assert f"{FIRST} (random weights, self-critical)" in output
    assert f"pair is 67% {FIRST} tuned seed 0, 33% {SECOND} nic seed 0." in output
    assert re.search(rf"{SECOND} with tuned scores \S+ CIDEr against its first phase, nic", output)
    assert "the ensemble pair scores" in project.read("metrics/report.html")
    table = pd.read_csv(project.root / "metrics/comparison.csv", index_col="encoder")
    assert table.loc["fitted", "val_cider"] == table["val_cider"].drop("pair").max()
    assert list(json.loads(project.read("metrics/scores.json"))) == [
        "tuned",
        "nic",
        "pair",
        "fitted",
    ]

    given = json.loads(project.read("data/ensembles/pair/captions.json"))
    photos = [str(project.photos / "images" / row["image_id"]) for row in given]
    output = project.run("captionbench", "caption", *photos, "--model", "data/ensembles/pair")
    assert re.findall(r"\t(.*)", output) == [row["caption"] for row in given]


@pytest.mark.long
def test_imported_features_and_a_transformers_model_share_a_table(project):
    hf = pytest.importorskip("transformers", reason="needs the extra `hf`")
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    for part in (hf.ResNetModel(config), hf.ViTImageProcessor()):
        part.save_pretrained(project.photos.with_name("weights") / "org/tiny")
    names = sorted(photo.name for photo in project.photos.rglob("*.jpg"))
    np.save(project.photos.with_name("made.npy"), np.eye(len(names)))
    project.photos.with_name("made.txt").write_text("\n".join(names))
    project.edit_params({"variants": {"made": {"features": "../made.npy"}}, "compare": ["made"]})
    project.dvc("exp", "run", "-S", "encoder=hf:org/tiny", "-S", "extract.weights=../weights")
    hub, made = (row.split(",") for row in project.read("metrics/comparison.csv").splitlines()[1:])
    assert (hub[0], hub[3]) == ("hf:org/tiny", str(hf.ResNetModel(config).num_parameters()))
    assert made[:4] == ["made", "imported from made.npy", "nic", ""]


@pytest.mark.long
def test_a_study_shares_the_projects_cache_and_leaves_its_files_alone(project):
    (project.root / "studies/mine.yaml").write_text(
        "{extends: katiyar, decoders: [nic], beams: [1, 3], examples: 2,"
        " paper: {figures: mine.csv, source: a paper}}"
    )
    (project.root / "studies/mine.csv").write_text("decoder,cider\nnic,12.3\n")
    output = project.run("captionbench", "study", "mine", "--encoders", FIRST)
    assert stages_run(output) == {f"score@{FIRST}", "report"}
    assert project.git("status", "--short", "--untracked-files=no") == ""
    table = pd.read_csv(project.root / "metrics/studies/mine/study.csv", index_col="beam")
    assert table.loc[3, "cider"] == json.loads(project.read("metrics/scores.json"))["nic"]["cider"]
    assert table["paper_cider"].to_dict() == {1: 12.3, 3: 12.3}
    assert project.read("metrics/studies/mine/study.md") in output
    assert (project.root / "metrics/studies/mine/beams.png").is_file()
    links = re.findall(r"!\[]\((.+)\)", project.read("metrics/studies/mine/examples.md"))
    photos = [project.root / "metrics/studies/mine" / unquote(link) for link in links]
    assert [photo.is_file() for photo in photos] == [True, True]


def test_a_misspelt_name_stops_the_run_before_any_work(project):
    output = project.dvc("exp", "run", "-S", "decoders=[nic,atention]", succeeds=False)
    assert "Did you mean 'attention'?" in output
    assert stages_run(output) == set()


@pytest.mark.long
def test_a_second_clone_takes_features_from_a_remote(project, tmp_path):
    project.dvc("remote", "add", "--default", "team", str(tmp_path / "remote"))
    project.dvc("push", "--run-cache")
    project.commit()
    clone = project.clone(project.root.with_name("clone"))
    clone.edit_params({"seeds": [3]})
    assert stages_run(clone.dvc("repro", "--pull", "train")) == {f"train@{FIRST}-nic-3"}
    features = f"data/run/features/{FIRST}.h5"
    assert file_digest(clone.root / features) == file_digest(project.root / features)


def test_a_test_photo_gets_the_caption_that_the_pipeline_gave_it(project):
    given = json.loads(project.read(f"data/run/results/{FIRST}/nic/seed0/captions.json"))
    photos = [str(project.photos / "images" / row["image_id"]) for row in given]
    output = project.run("captionbench", "caption", *photos)
    assert re.findall(r"\t(.*)", output) == [row["caption"] for row in given]
    assert "random weights" in output
