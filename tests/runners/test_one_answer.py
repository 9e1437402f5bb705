"""Whole runs under the default settings: one model, no false winner, and commands that run."""

import json
import re
import shlex
import shutil
from html import unescape

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.experiment.store.old_keys import model_description
from projects import trained, without_java_in
from subjects import HALVES, QUICK, write_subjects

pytestmark = pytest.mark.xdist_group("one answer")


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one answer")
    (folder / "halves.py").write_text(HALVES)
    with without_java_in(folder):
        yield folder


def run(photos, out, encoders=("identity", "colour"), **settings):
    return cb.run(photos, encoders, "nic", out=out, **QUICK | settings)


def stored(results, name):
    return json.loads((results.report.parent / name).read_text())


def command_line(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def folded(folder):
    # With fewer subjects, a seed's luck and the CPU's rounding can decide the verdict.
    write_subjects(folder / "patients", 64)
    return run("patients", "folded")


@pytest.fixture(scope="module")
def seeded(folder):
    splits = ["train", "train", "val", "test"]
    write_subjects(folder / "divided", 48, split_of=lambda subject, _: splits[subject % 4])
    return run("divided", "seeded")


def test_an_encoder_that_only_recognises_the_subject_loses_unless_groups_are_turned_off(folded):
    assert stored(folded, "scores.json")["recommended"]["name"] == "colour with nic"
    assert stored(folded, "analysis.json")["verdict"]["worse"] == [["identity", "nic"]]
    settings = {
        "data": {"group": "none", "folds": "none"},
        "train": QUICK["train"] | {"epochs": 40},
    }
    apart = run(
        "patients", "apart", seeds=[0], **settings, score={"metrics": "cider", "split": "val"}
    )
    assert stored(apart, "scores.json")["recommended"]["name"] == "identity with nic"


@pytest.mark.parametrize("name", ["folded", "seeded"])
def test_every_output_names_one_model(name, request, folder):
    results, model = request.getfixturevalue(name), "colour with nic"
    headline = stored(results, "analysis.json")["answer"][0]
    assert model in headline
    assert "identity" not in headline
    assert results.text.splitlines()[2] == headline
    assert f'<p id="answer">{headline}</p>' in results.report.read_text()
    assert repr(results).partition("## The answer\n\n")[2].startswith(headline)
    assert list(results.table.query("recommended")["encoder"]) == ["colour"]
    assert "| **colour** " in results.text
    assert stored(results, "scores.json")["recommended"]["name"] == model
    assert results.best.model.feature_record["encoder"] == "colour"
    assert (
        model
        in command_line("export", f"{name} model", "--model", name, "--plugin", "halves.py").output
    )
    assert f"recommended model, {model}." in (folder / f"{name} model/README.md").read_text()
    exported = cb.load(f"{name} model", plugins=["halves.py"])
    assert exported.model.training_record == results.best.model.training_record


def test_small_data_gets_folds_and_a_model_of_all_its_photos(folded, folder):
    run = stored(folded, "provenance.json")
    assert (run["data"]["folds"], run["data"]["scored"]["test"]) == (5, 256)
    assert set(folded.table["seeds"]) == {1}
    slices = stored(folded, "analysis.json")["slices"]["side"]
    assert [(own["value"], own["images"]) for own in slices] == [("left", 128), ("right", 128)]
    models = folder / "folded/data/compare/models/colour/nic/seed0"
    folds = [model_description(own)["training"] for own in [models, *models.glob("fold*")]]
    assert len({record["seed"] for record in folds}) == 5
    final = folded.best.model
    assert final.training_record == run["final"]["training"]
    assert final.training_record["best"]["epoch"] == np.median([r["best"]["epoch"] for r in folds])
    # An epoch of 256 photos has eight batches, and a fold's has six.
    assert final.training_record["best"]["step"] == 8 * final.training_record["best"]["epoch"]
    card = (folded.export("with card") / "README.md").read_text()
    assert "5-fold cross-validation" in card
    assert "trained in the same way on all the photos" in card
    assert "all 256 photos" in card
    assert folded.text.splitlines()[2] in card


def test_the_leaders_get_further_seeds_once_and_listed_seeds_get_none(seeded, folder, capsys):
    seeds = dict(zip(seeded.table["encoder"], seeded.table["seeds"], strict=True))
    assert seeds["identity"] == 4
    assert seeds["colour"] >= 2
    assert "the luck of training" in seeded.text
    assert (folder / "seeded/data/follow_up/results/identity/nic/seed3/captions.json").is_file()
    command_line("clean", "seeded")
    capsys.readouterr()
    assert run("divided", "seeded").text == seeded.text
    assert trained(capsys.readouterr().err.replace("\r", "\n")) == []
    listed = run("divided", "listed", seeds=[0, 1], runtime={"store": "seeded/data/store"})
    assert set(listed.table["seeds"]) == {2}
    assert trained(capsys.readouterr().err.replace("\r", "\n")) == []


def test_leaked_photos_give_no_verdict_and_the_pages_commands_run_in_a_clean_folder(
    folder, tmp_path, monkeypatch
):
    splits = ["train", "train", "val", "test"]
    write_subjects(folder / "my 'photos'", 12, split_of=lambda _, number: splits[number])
    results = run(folder / "my 'photos'", "leaky out")
    assert "there is no verdict" in results.text.splitlines()[2]
    assert stored(results, "analysis.json")["verdict"] is None
    assert "12 of the 12 photos have leaked" in stored(results, "analysis.json")["warnings"][0]
    assert stored(results, "scores.json")["recommended"]["leaked_photos"] == 12
    assert set(results.table["leaked_photos"]) == {12}
    assert "cider_p" not in results.table
    assert "have leaked" in (results.report.parent / "paper/tables.tex").read_text()
    in_terminal = shlex.split(repr(results).splitlines()[-3])
    assert in_terminal[2] == str(folder / "my 'photos'")
    assert in_terminal[-2:] == ["--out", "leaky out"]

    commands = re.findall("<pre>(captionbench .*)</pre>", results.report.read_text())
    shutil.copytree(folder / "my 'photos'", tmp_path / "my 'photos'")
    shutil.copy("halves.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    next_step, repeat = (command_line(*shlex.split(unescape(one))[1:]).stdout for one in commands)
    assert "there is no verdict" not in next_step
    assert results.text.splitlines()[2] in repeat


def test_a_copy_in_the_validation_split_has_no_part_in_the_choice(seeded, folder):
    shutil.copytree("divided", "copied")
    table = pd.read_csv("copied/captions.csv")
    copy = table.iloc[[0]].assign(image="copy.png", patient_id="new", split="val")
    shutil.copy("copied/0_0.png", "copied/copy.png")
    pd.concat([table, copy]).to_csv("copied/captions.csv", index=False)
    results = run("copied", "copied out", runtime={"store": "seeded/data/store"})
    assert list(results.table["val_cider"]) == list(seeded.table["val_cider"])
    assert "1 validation and 0 test photo(s), such as copy.png, have leaked" in results.text


def test_a_report_says_what_changed_since_photos_were_added(folder):
    def report(subjects):
        write_subjects(folder / "growing", subjects)
        return run("growing", "grown", ["colour"], data={"folds": "none"})

    first, second, again = report(20), report(30), report(30)
    assert "earlier report" not in first.text
    before, now = (f"{one.table['cider'][0]:.1f}" for one in (first, second))
    assert "The earlier report had 80 photos, and this one has 120." in second.text
    assert f"the score went from {before} to {now}" in second.text
    assert again.text == second.text
