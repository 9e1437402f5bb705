import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest
from PIL import Image

from captionbench.core.storage import file_digest
from captionbench.scoring.tools import available_tools
from projects import (
    FIRST,
    ROOT,
    SECOND,
    captioned,
    ends_with_the_answer,
    replace_in,
    stages_run,
    trained,
    work,
)

pytestmark = pytest.mark.xdist_group("dvc")


def test_first_run_without_java_finishes_with_one_warning_and_the_table(project, first_run):
    output = first_run[1]
    assert work(output) == (24, [f"train {FIRST} nic"])
    assert "WARNING" not in output
    assert output.count("No working Java") == 1
    assert " -m captionbench.scoring.fetch`" in output
    assert "The committed scores are of other data" in output
    assert "; now 4 test images of" in output
    assert ends_with_the_answer(output, project.read("metrics/comparison.md"))
    assert f"{FIRST} (random weights)" in output
    assert "regex, a stand-in" in output
    metrics = json.loads(project.read("metrics/scores.json"))["nic"]
    assert set(metrics) == {"bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider", "val_cider"}
    assert metrics["bleu1"] > 5
    committed = project.git("ls-files", "data", "metrics")
    assert not re.search(r"\.(h5|safetensors|jpg|html)$", committed, re.MULTILINE)
    page = project.read("metrics/report.html")
    assert "Random weights" in page
    assert page.count("data:image/jpeg") == 3 + 4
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


def test_stages_whose_work_is_in_the_store_import_no_torch(project):
    source = "import runpy, sys; runpy.run_path(sys.argv.pop(1)); print('torch' in sys.modules)"
    cell = ["--encoder", FIRST, "--decoder", "nic", "--seed", "0"]
    project.dvc("repro", "preflight")
    for stage in (["preflight"], ["extract", *cell[:2]], ["train", *cell], ["score", *cell[:2]]):
        output = project.run("python", "-c", source, "stages/run.py", *stage, cold=True)
        assert output.endswith("False\n")


def test_a_dry_run_starts_nothing_and_the_plan_says_what_would_run(project):
    changes = ["-S", "train.epochs=5", "-S", "decoders=[nic,gru]"]
    output = project.dvc("exp", "run", "--dry", "--force", *changes)
    assert f"train@{FIRST}-gru-0" in stages_run(output)
    assert work(output) == (0, [])
    steps = json.loads(project.run("captionbench", "plan", "--json", *changes))
    assert [(step["stage"], step["name"], step["why"]) for step in steps[:3]] == [
        ("train", f"{FIRST} nic seed 0", "train.epochs is 5 (was 8)"),
        ("train", f"{FIRST} gru seed 0", "it is new"),
        ("score", f"{FIRST} nic seed 0", f"it follows train {FIRST} nic seed 0"),
    ]
    assert project.git("status", "--short", "--untracked-files=no") == ""


def test_exp_run_metrics_diff_and_moving_encoders(project):
    old = json.loads(project.read("metrics/scores.json"))["nic"]["cider"]
    output = project.dvc("exp", "run", "-S", f"encoder={SECOND}", "-S", f"compare=[{FIRST}]")
    assert work(output) == (24, [f"train {SECOND} nic"])
    assert captioned(output) == {f"{SECOND} nic"}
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
    best, changes = table["val_cider"].idxmax(), diff[str(Path("metrics/scores.json"))]
    assert changes["recommended.name"]["new"] == f"{best} with nic"
    assert changes["recommended.cider"]["new"] == table.loc[best, "cider"]
    manual = (ROOT / "docs/pipeline.md").read_text()
    (command,) = re.findall(r"^dvc (exp show [^#\n]*)", manual, re.M)
    shown = project.dvc(*shlex.split(command))
    assert f"{best} with nic" in shown
    assert max(map(len, shown.splitlines())) <= 100
    name = project.dvc("exp", "list", "--name-only").split()[-1]
    options = ["--json", "--metric", "cider"]
    output = project.run("captionbench", "compare", "HEAD", name, *options)
    systems = json.loads(output[output.index("{") :])["systems"]
    assert {system: own["cider"]["score"] for system, own in systems.items()} == {
        f"HEAD ({FIRST} with nic)": pytest.approx(old, abs=1e-3),
        f"{name} ({SECOND} with nic)": pytest.approx(table.loc[SECOND, "cider"], abs=1e-3),
    }
    refused = project.run("captionbench", "compare", "workspace", "no-such", succeeds=False)
    assert "'no-such' is no file, and no experiment or commit" in refused

    project.edit_params({"encoder": FIRST, "compare": [FIRST, SECOND]})
    output = project.dvc("repro")
    assert (work(output), captioned(output)) == ((0, []), set())
    moved = pd.read_csv(project.root / "metrics/comparison.csv", index_col="encoder")
    pd.testing.assert_frame_equal(moved.sort_index(), table.sort_index())


def test_a_table_of_outside_rows_alone_extracts_and_trains_nothing(project):
    references = json.loads(project.read("data/prepared/test.json"))["annotations"]
    (project.root / "theirs.json").write_text(json.dumps(references[::5]))
    project.edit_params({"decoders": [], "variants": {"theirs": {"captions": "theirs.json"}}})
    project.edit_params({"encoder": "resnet152", "compare": ["resnet101"]})
    project.add_photos("train", 2)
    output = project.dvc("repro")
    assert work(output) == (0, [])
    assert "committed scores" not in output  # as only training photos were added
    first = json.loads(project.read("metrics/scores.json"))
    assert list(first) == ["theirs", "recommended"]
    (project.root / "theirs.json").write_text(json.dumps(references[1::5]))
    assert stages_run(project.dvc("repro")) == {"report"}
    assert json.loads(project.read("metrics/scores.json")) != first


def test_a_ranking_leads_to_an_experiment_and_is_on_its_page(project):
    names = ["--encoder", FIRST, "--encoder", "test_efficientnet"]
    ranked = project.run("captionbench", "rank", *names, "--top", "2")
    assert work(ranked) == (16, [])
    command = json.loads(project.read("metrics/ranking.json"))["command"]
    assert work(project.run(*shlex.split(command))) == (8, ["train test_efficientnet nic"])
    assert "Trained with nic, " in project.read("metrics/report.html")
    for file in (project.root / "metrics").glob("ranking.*"):
        file.unlink()
    assert stages_run(project.dvc("repro")) == {"report"}
    assert 'id="ranking"' not in project.read("metrics/report.html")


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


def test_a_new_test_caption_only_rescores(project):
    replace_in(project.photos / "captions.txt", "test_0000.jpg#0\t", "test_0000.jpg#0\tLook: ")
    output = project.dvc("repro", "score")
    assert stages_run(output) == {"prepare", f"score@{FIRST}"}
    assert captioned(output) == set()


def test_a_new_training_caption_retrains_but_extracts_nothing(project):
    replace_in(project.photos / "captions.txt", "train_0000.jpg#0\t", "train_0000.jpg#0\tLook: ")
    assert stages_run(project.dvc("repro", "train")) == {"prepare", f"train@{FIRST}-nic-0"}


def test_a_changed_photo_is_extracted(project):
    features = project.root / f"data/run/features/{FIRST}.h5"
    before = features.read_bytes()
    Image.new("RGB", (90, 60), "pink").save(project.photos / "images/train_0003.jpg")
    assert work(project.dvc("repro", "extract")) == (1, [])
    assert features.read_bytes() != before


def test_a_raised_version_trains_again_and_gives_the_same_model_if_it_computes_the_same(project):
    model = project.root / f"data/run/models/{FIRST}/nic/seed0/model.safetensors"
    before = model.read_bytes()
    source = project.root / "pipeline/captionbench/decoders/nic.py"
    replace_in(source, "    reads = ", "    version = 2\n    reads = ")
    assert work(project.dvc("repro", "train")) == (0, [f"train {FIRST} nic"])
    assert model.read_bytes() == before


def test_a_temporary_run_finds_the_store_and_leaves_its_work_there(project):
    options = ["-S", "seeds=[0,4]", "train"]
    assert work(project.dvc("exp", "run", "--temp", *options)) == (0, [f"train {FIRST} nic"])
    assert "train" not in {
        step["stage"]
        for step in json.loads(project.run("captionbench", "plan", "--json", *options[:2]))
    }


def test_a_queued_run_uses_its_snapshot_of_the_code_and_finds_the_data(project):
    source = project.root / "pipeline/captionbench/reporting/report.py"
    replace_in(source, "# Comparison", "# Snapshot")
    project.dvc("exp", "run", "--queue", "--name", "queued")
    replace_in(source, "# Snapshot", "# Live")
    output = project.dvc("exp", "run", "--run-all", cold_start=True)
    assert stages_run(output) == {"report"}
    (commit,) = project.git(
        "for-each-ref", "--format=%(objectname)", "refs/exps/*/*/queued"
    ).split()
    assert project.git("show", f"{commit}:metrics/comparison.md").startswith("# Snapshot")


@pytest.mark.skipif(sys.platform == "win32", reason="makes an environment with a bin folder")
def test_stages_run_when_the_python_on_path_lacks_the_library(project, tmp_path):
    project.dvc("repro", "preflight", cold=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    path = os.pathsep.join([str(tmp_path / "bin"), os.environ["PATH"]])
    output = project.dvc("repro", "--force", "prepare", PATH=path)
    assert "train 16 (80), val 4 (20), test 4 (20)" in output
    (project.root / "data/work/python").unlink()
    output = project.dvc("repro", PATH=path, succeeds=False)
    assert "Activate the environment that has it" in output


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


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each stage is a process of its own")
def test_meteor_starts_once_for_all_encoders(project, tmp_path):
    if not (java := available_tools().java) or java.is_relative_to(sys.prefix):
        pytest.skip("needs a Java of the system's, in whose place JAVA_HOME can name another")
    (spy := tmp_path / "bin/java").parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$@" >> "{tmp_path}/starts"\nexec "{java}" "$@"\n')
    spy.chmod(0o755)
    project.edit_params({"compare": [SECOND], "caption.beam": 1, "caption.block_repeats": 1})
    output = project.dvc("repro", environment={"JAVA_HOME": str(tmp_path)}, cold=True)
    assert {f"score@{FIRST}", f"compare_score@{SECOND}"} <= stages_run(output)
    assert (tmp_path / "starts").read_text().count("meteor-1.5.jar") == 1


def test_fine_tuning_is_a_step_of_its_own_whose_encoder_captions(project):
    project.edit_params({"finetune.decoders": ["nic"], "finetune.epochs": 1})
    output = project.dvc("repro")
    assert stages_run(output) == {f"finetune@{FIRST}-nic-0", f"score@{FIRST}", "report"}
    assert f"{FIRST} (random weights, fine-tuned)" in output
    (cell,) = json.loads(project.read("metrics/provenance.json"))["cells"]
    encoder = project.root / f"data/run/models/{FIRST}/nic/seed0-tuned/encoder.safetensors"
    assert cell["features"]["tuned_sha256"] == file_digest(encoder)
    project.add_photos("test", 2)
    # Once by the frozen encoder, and once by the tuned one.
    assert work(project.dvc("repro", "finetune")) == (4, [])


def test_a_self_critical_row_reuses_its_first_phase_and_joins_an_ensemble(project):
    listed = [{"encoder": FIRST, "decoder": "tuned"}, {"encoder": SECOND, "decoder": "nic"}]
    variants = {
        "tuned": {"decoder": "nic", "self_critical": {"epochs": 2}},
        "pair": {"ensemble": listed, "weights": [2, 1]},
        "fitted": {"ensemble": "all"},
    }
    project.edit_params({"variants": variants, "compare": [SECOND], "decoders": ["tuned", "nic"]})
    output = project.dvc("repro")
    assert {name for name in trained(output) if FIRST in name} == {f"self-critical {FIRST} tuned"}
    assert sum(name.startswith("train") for name in trained(output)) <= 1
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
        "recommended",
    ]

    given = json.loads(project.read("data/ensembles/pair/captions.json"))
    photos = [str(project.photos / "images" / row["image_id"]) for row in given]
    output = project.run("captionbench", "caption", *photos, "--model", "data/ensembles/pair")
    assert re.findall(r"\t(.*)", output) == [row["caption"] for row in given]


def test_a_study_shares_the_projects_store_and_leaves_its_files_alone(project):
    (project.root / "studies/mine.yaml").write_text(
        "{extends: katiyar, decoders: [nic], beams: [1, 3], examples: 2,"
        " paper: {figures: mine.csv, source: a paper}}"
    )
    (project.root / "studies/mine.csv").write_text("decoder,cider\nnic,12.3\n")
    output = project.run("captionbench", "study", "mine", "--encoders", FIRST)
    assert work(output) == (0, [])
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
    changes = ["-S", "decoders=[nic,atention]", "-S", "train.epochs=0"]
    output = project.dvc("exp", "run", *changes, succeeds=False)
    assert "train.epochs is 0" in output
    assert "Did you mean 'attention'?" in output
    assert stages_run(output) == set()


def test_a_second_clone_takes_features_from_a_remote(project, tmp_path):
    project.dvc("remote", "add", "--default", "team", str(tmp_path / "remote"))
    project.dvc("push", "--run-cache")
    project.commit()
    clone = project.clone(project.root.with_name("clone"))
    photo = str(next((project.photos / "images").iterdir()))
    assert "`dvc pull` fetches" in clone.run("captionbench", "caption", photo, succeeds=False)
    clone.edit_params({"seeds": [3]})
    output = clone.dvc("repro", "--pull", "train")
    assert stages_run(output) == {f"train@{FIRST}-nic-3"}
    assert work(output) == (0, [f"train {FIRST} nic"])
    features = f"data/run/features/{FIRST}.h5"
    assert file_digest(clone.root / features) == file_digest(project.root / features)
    clone.git("reset", "--hard")
    clone.dvc("pull")
    here, there = (one.run("captionbench", "caption", photo) for one in (clone, project))
    assert re.search(r"\t.+", here)[0] == re.search(r"\t.+", there)[0]
    clone.add_photos("test", 3)
    assert work(clone.dvc("repro", "train")) == (3, [])


def test_a_test_photo_gets_the_caption_that_the_pipeline_gave_it(project):
    given = json.loads(project.read(f"data/run/results/{FIRST}/nic/seed0/captions.json"))
    photos = [str(project.photos / "images" / row["image_id"]) for row in given]
    output = project.run("captionbench", "caption", *photos)
    assert re.findall(r"\t(.*)", output) == [row["caption"] for row in given]
    assert "random weights" in output
