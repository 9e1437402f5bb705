"""Whole searches, on data so small that they end long before their deadline."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

import captionbench as cb
from captionbench.choosing import candidates
from captionbench.choosing.searching import Searcher
from captionbench.cli import app
from captionbench.core.deadline import Watch
from projects import trained, without_java_in
from subjects import HALVES, QUICK, write_subjects

pytestmark = pytest.mark.xdist_group("within minutes")
SPLITS = ["train", "train", "val", "test"]


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("within minutes")
    (folder / "halves.py").write_text(HALVES)
    write_subjects(folder / "photos", 48, split_of=lambda subject, _: SPLITS[subject % 4])
    with without_java_in(folder):
        yield folder


def search(out, minutes=100, photos="photos", **settings):
    return cb.run(
        photos, ["identity", "colour"], "nic", out=out, minutes=minutes, **QUICK | settings
    )


def stored(out, name):
    return json.loads(Path(out, "metrics", name).read_text())


def command(*words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def searched(folder):
    return search("searched")


def test_it_gives_the_better_encoder_all_the_photos_and_tests_it_against_the_other(searched):
    assert stored("searched", "scores.json")["recommended"]["name"] == "colour with nic"
    assert stored("searched", "analysis.json")["verdict"]["worse"] == [["identity", "nic"]]
    told = stored("searched", "search.json")
    trials = [(one["encoder"], one["photos"], one["fate"][:7]) for one in told["trials"]]
    assert trials[0][:2] == ("identity", 48)
    assert [fate for name, _, fate in trials if name == "identity"][-1] == "Dropped"
    assert {photos for name, photos, _ in trials if name == "colour"} == {48, 96}
    assert {one["decoder"] for one in told["trials"]} == {"nic"}
    assert not any(one["rewarded"] for one in told["trials"]), "nic_sc was not named"
    assert told["untried"] == ""
    page = searched.report.read_text()
    assert "points behind the best" in page
    assert "going from 48 to 96 training photos" in page


def test_its_settings_repeat_the_result_with_no_search(searched, capsys):
    values = YAML(typ="safe").load(Path("searched/params.yaml"))
    again = cb.run(out="repeated", **values)
    assert "Searching" not in capsys.readouterr().out
    assert again.table.equals(searched.table)
    assert not Path("repeated/metrics/search.json").exists()


def test_init_adopts_its_folder_with_all_of_its_work(searched, folder, monkeypatch):
    shutil.copytree("searched", "adopted")
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    assert "repeat the run" in command("init", "adopted").stdout
    values = YAML(typ="safe").load(Path("adopted/params.yaml"))
    assert values["encoder"] == "colour"
    assert Path("adopted", values["data"]["dir"]).samefile("photos")
    assert values["extract"]["weights"] == "pretrained"
    monkeypatch.chdir("adopted")
    monkeypatch.setenv("PATH", "")
    assert json.loads(command("plan", "--json").stdout) == []


def test_a_deadline_too_short_for_anything_still_gives_a_model_and_more_minutes_go_on(capsys):
    first = search("hurried", minutes=0.01)
    assert first.best.caption("photos/0_0.png")[0].startswith("a ")
    assert len(stored("hurried", "search.json")["trials"]) == 1
    words = shlex.split(repr(first).split("Next step:")[1].splitlines()[1])
    assert words[:5] == ["captionbench", "run", "photos", "--minutes", "0.02"]
    capsys.readouterr()
    output = command(*words[1:4], "100", *words[5:]).output
    assert "Going on from an earlier search" in output
    assert "Trying identity with nic on 48" not in output
    best = stored("hurried", "scores.json")["recommended"]
    assert best["name"] == "colour with nic"

    search("hurried", minutes=0.01)
    assert stored("hurried", "scores.json")["recommended"] == best
    assert trained(capsys.readouterr().err) == []


def test_ctrl_c_leaves_the_leader_to_caption_and_export_with(monkeypatch, tmp_path):
    run = Searcher.run

    def interrupted(searcher, trial):
        if len(searcher.outcomes) == 1:
            assert cb.export(tmp_path / "first", "captionbench-run"), "There is a model at once."
        if len(searcher.outcomes) == 2:
            raise KeyboardInterrupt
        return run(searcher, trial)

    monkeypatch.setattr(Searcher, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        search("captionbench-run")
    assert stored("captionbench-run", "scores.json")["recommended"]["name"] == "colour with nic"
    assert "colour with nic" in command("caption", "photos/0_0.png", "--plugin=halves.py").stderr
    command("export", str(tmp_path / "second"), "--plugin=halves.py")


def test_a_trial_that_would_overrun_is_stopped_and_the_search_goes_on(monkeypatch):
    count, train = Watch.count, Searcher._train_and_score

    def late(watch, *arguments):
        watch.end = 0
        count(watch, *arguments)

    def slow_for_one(searcher, trial, row):
        with monkeypatch.context() as patch:
            patch.setattr(Watch, "count", late if trial.encoder == "colour" else count)
            return train(searcher, trial, row)

    monkeypatch.setattr(Searcher, "_train_and_score", slow_for_one)
    search("stopped")
    fates = {one["encoder"]: one["fate"] for one in stored("stopped", "search.json")["trials"]}
    assert fates["colour"] == "Stopped, as it would not have finished in time."
    assert stored("stopped", "scores.json")["recommended"]["name"] == "identity with nic"


def test_time_that_is_left_on_small_data_goes_to_folds(folder):
    write_subjects(folder / "undivided", 40)
    cb.run("undivided", "colour", "nic", out="folded", minutes=100, **QUICK)
    assert stored("folded", "provenance.json")["data"]["folds"] == 5
    assert Path("folded/data/follow_up/final/model.safetensors").is_file()


def test_with_no_names_it_searches_and_says_what_it_lacks(monkeypatch, capsys):
    monkeypatch.setattr(candidates, "find_spec", lambda name: None)
    monkeypatch.setattr(candidates, "ENCODERS", ("resnet18", "colour", "hf:no/model"))
    monkeypatch.setattr(candidates, "SPARE", ())
    monkeypatch.setattr(
        "captionbench.encoders.download_sizes.bytes_to_download",
        lambda name, settings: None if name == "resnet18" else 0,
    )
    results = cb.run(
        "photos", out="unnamed", **QUICK | {"score": {"metrics": "cider", "further_seeds": False}}
    )
    assert capsys.readouterr().out.startswith("Searching for the best captioner, for up to 20 min")
    trials = stored("unnamed", "search.json")["trials"]
    assert any(one["rewarded"] for one in trials)
    assert stored("unnamed", "scores.json")["recommended"]["name"].startswith("colour")
    assert "they need the extra [hf]" in repr(results)
    assert "resnet18 with transformer could not be used" in repr(results)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 0}, "minutes is 0"),
        ({"minutes": "soon"}, "minutes is 'soon'"),
        ({"minutes": 1, "encoders": "resnet81"}, "resnet81"),
        ({"minutes": 1, "encoders": "resnet18", "decoders": "lora"}, "there is none to try"),
        ({"minutes": 1, "variants": {"all": {"ensemble": "all"}}}, "belong to a fixed table"),
        ({"data": {"limit": [5, 5]}}, "Give three numbers"),
    ],
)
def test_a_search_that_cannot_work_says_why(options, message):
    with pytest.raises(cb.UserError, match=message):
        cb.run("photos", out="refused", **options)
