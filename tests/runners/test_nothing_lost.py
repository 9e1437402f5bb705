"""No run, cleaning or output file costs the user a file or a model, and no damage goes unseen."""

import json
import os
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.core.named_outputs import EMPTIED_BY_RUNS
from captionbench.datasets.demo import write_demo
from captionbench.experiment import report
from captionbench.experiment.outputs import OF_A_RUN
from captionbench.experiment.steps.features import FeatureStep
from captionbench.experiment.steps.prepare import Prepare
from captionbench.experiment.steps.score import Score
from projects import FIRST, NO_JAVA, replace_in, work

pytestmark = pytest.mark.xdist_group("nothing lost")
TINY = {
    "extract": {"weights": "random", "size": 64},
    "model": {"hidden_size": 16},
    "train": {"epochs": 2},
    "score": {"metrics": ["cider"], "further_seeds": False},
}
MODEL = f"out/data/run/models/{FIRST}/attention/seed0/model.safetensors"
PHOTO = "photos/images/test_0000.jpg"


def run(out="out", seeds=0, data="photos", **settings):
    return cb.run(data, FIRST, "attention", seeds, out, **{**TINY, **settings})


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def files_in(*folders):
    found = (file for folder in folders for file in Path(folder).rglob("*") if file.is_file())
    return {file: file.read_bytes() for file in found}


def models_in(store):
    return set(Path(store).glob("train/*/model.safetensors"))


def done(capsys):
    return work(capsys.readouterr().err.replace("\r", "\n"))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_demo(folder / "photos", {"train": 8, "val": 2, "test": 2})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv(*next(iter(NO_JAVA.items())))
        run()
        yield folder


@pytest.fixture(autouse=True)
def here(first, tmp_path, monkeypatch):
    """A copy of the first run, beside a copy of its photos."""
    shutil.copytree(first, tmp_path / "here")
    monkeypatch.chdir(tmp_path / "here")


@pytest.mark.parametrize(
    "name",
    [
        "data/prepared/holiday.jpg",
        "data/fingerprints/thumb.png",
        "data/outside/theirs/captions.json",
        "data/ensembles/notes.txt",
        "data/compare/features/mine.npy",
        f"data/run/models/{FIRST}/attention/seed0/notes.txt",
        "metrics/paper/thesis.tex",
    ],
)
def test_a_users_file_in_an_output_stops_the_run_before_any_work(name, capsys):
    (mine := Path("out", name)).parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(cb.UserError, match=f"did not write.*{name}"):
        run(seeds=1)
    assert (mine.read_text(), done(capsys)) == ("mine", (0, []))


def test_a_run_replaces_its_own_files_and_leaves_those_beside_them():
    mine = [Path("out", name) for name in ("data/run/a.txt", "metrics/b.md", "data/prepared/._c")]
    for file in mine:
        file.write_text("mine")
    run(seeds=1)
    assert [file.read_text() for file in mine] == ["mine"] * 3
    assert [folder.name for folder in Path(MODEL).parents[1].iterdir()] == ["seed1"]
    assert not Path("out/data/unfinished").exists()


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"data": "out/data/prepared"}, "data.dir"),
        ({"runtime": {"store": "out/data/outside/store"}}, "runtime.store"),
        (
            {"variants": {"x": {"captions": "out/data/outside/x/seed0/captions.json"}}},
            "variants.x.captions",
        ),
    ],
)
def test_an_input_may_not_lie_in_an_output(settings, name):
    with pytest.raises(cb.UserError, match=f"{name} names .* is an output"):
        run(**settings)


@pytest.mark.parametrize(
    "moment", [(FeatureStep, "put"), (Score, "make"), (report, "write_metrics")]
)
def test_a_second_run_that_is_stopped_leaves_the_first_whole(moment, monkeypatch, capsys):
    def stop(*arguments):
        raise KeyboardInterrupt

    outputs = ("out/metrics", "out/data/run", "out/data/prepared")
    before, settings = files_in(*outputs), Path("out/params.yaml").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(*moment, stop)
        with pytest.raises(KeyboardInterrupt):
            run(train={"epochs": 3})
    assert "Freed" in command("clean", "out").stdout
    assert (files_in(*outputs), Path("out/params.yaml").read_text()) == (before, settings)
    assert len(cb.load(cb.export("exported", "out")).caption(PHOTO)) == 1
    capsys.readouterr()
    run(train={"epochs": 3})
    assert len(done(capsys)[1]) == (FeatureStep in moment), "cleaning keeps the stopped run's work"


def test_the_reports_model_is_found_and_kept_when_dvc_has_removed_its_output(monkeypatch):
    model = Path(MODEL).read_bytes()
    shutil.rmtree("out/data/run")
    command("clean", "out")
    monkeypatch.chdir("out")
    used = command("caption", f"../{PHOTO}").stderr.partition("Model: ")[2].partition(" (val")[0]
    assert Path(used, "model.safetensors").read_bytes() == model


def test_cleaning_a_shared_store_frees_only_what_no_other_project_has_used():
    store = {"store": "out/data/store"}
    (first,) = models_in("out/data/store")
    run("guest", seeds=[0, 1], runtime=store)
    (guests,) = models_in("out/data/store") - {first}
    run(seeds=2)
    (hosts,) = models_in("out/data/store") - {first, guests}
    assert "Other projects may need" in command("clean", "out").stdout
    assert models_in("out/data/store") == {first, guests, hosts}

    run("guest", seeds=1, runtime=store)
    command("clean", "guest")
    assert models_in("out/data/store") == {guests, hosts}
    shutil.rmtree("guest")
    command("clean", "out", "--all-projects")
    assert models_in("out/data/store") == {hosts}


def test_cleaning_spares_a_run_in_progress_and_files_that_are_not_the_stores(monkeypatch):
    said, write = [], report.write_metrics

    def after_cleaning(*arguments):
        said.append(command("clean", "out").stdout)
        return write(*arguments)

    monkeypatch.setattr(report, "write_metrics", after_cleaning)
    monkeypatch.setattr("captionbench.experiment.store.users.SECONDS_FOR_A_RUN_TO_END", 0)
    (mine := Path("out/data/store/holiday", "a" * 32, "beach.jpg")).parent.mkdir(parents=True)
    mine.write_text("mine")
    mine.parent.with_suffix(".progress").touch()
    backup = files_in(shutil.copytree("out/data/store/train", "out/data/store/backup"))
    assert run(seeds=1).best.caption(PHOTO)
    assert "while a run uses the store" in said[0]
    assert len(models_in("out/data/store")) == 2
    command("clean", "out")
    assert (len(models_in("out/data/store")), mine.read_text()) == (1, "mine")
    assert files_in("out/data/store/backup") == backup


@pytest.mark.parametrize(
    ("words", "file"),
    [
        (["caption", PHOTO, "--model", MODEL, "--coco", "a.json"], "a.json"),
        (["caption", PHOTO, "--model", MODEL, "--attention", "."], "test_0000.jpg.png"),
        (["score", "refs.csv", "results.csv", "--metric=cider", "--per-image", "a.csv"], "a.csv"),
    ],
)
def test_a_command_replaces_only_what_it_wrote_unless_told_to(words, file):
    Path("refs.csv").write_text("image,caption\na.jpg,a red dog\nb.jpg,a cat\n")
    Path("results.csv").write_text("image,caption\na.jpg,a dog\nb.jpg,a cat\n")
    theirs = json.dumps([{"image_id": "test_0000.jpg", "caption": "by another captioner"}])
    Path(file).write_text(theirs)
    refused = command(*words)
    assert (refused.exit_code, refused.stdout, Path(file).read_text()) == (1, "", theirs)
    assert f"{file} exists" in refused.stderr
    assert command(*words, "--overwrite").exit_code == 0
    ours = Path(file).read_bytes()
    assert ours != theirs.encode()
    assert command(*words).exit_code == 0
    Path(file).write_bytes(ours + b" edited")
    assert command(*words).exit_code == 1


@pytest.mark.parametrize(
    "words",
    [
        ["caption", PHOTO, "--model", "absent", "--coco", f"{PHOTO}/a.json"],
        ["caption", PHOTO, "--model", "absent", "--attention", PHOTO],
        ["score", "absent", "absent", "--per-image", f"{PHOTO}/a.csv"],
        ["export", f"{PHOTO}/model", "--model", "absent"],
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_any_input_is_read(words):
    assert "test_0000.jpg, as it is no folder" in command(*words).stderr


def test_no_command_writes_where_a_run_would_replace_it():
    emptied = {output.cleared_folder(Path("out")) for output in OF_A_RUN}
    assert emptied == {Path("out", name) for name in EMPTIED_BY_RUNS}
    for words in (
        ["export", Path(MODEL).with_name("exported"), "--model", "out"],
        ["caption", PHOTO, "--model", "out", "--coco", "out/data/prepared/mine.json"],
        ["caption", PHOTO, "--model", "out", "--attention", "out/metrics/paper"],
        ["run", "photos", "--out", "out/data/outside/mine"],
    ):
        assert "which a run replaces" in command(*words).stderr
    assert command("caption", PHOTO, "--model", "out", "--coco", "out/data/a.json").exit_code == 0


def test_a_ranking_leaves_a_file_of_the_users_that_has_its_name():
    Path("out/metrics/ranking.md").write_text("mine")
    with pytest.raises(cb.UserError, match=r"metrics/ranking\.md"):
        cb.rank("photos", FIRST, "out", **TINY)


@pytest.mark.parametrize("part", ["weight", "word"])
def test_damage_that_keeps_a_models_size_and_time_is_refused_and_then_mended(part, capsys):
    whole = Path(MODEL).read_bytes()
    place = -9 if part == "weight" else whole.index(b"<unk>") + 2
    for file in (Path(MODEL), *models_in("out/data/store")):
        times = file.stat()
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    for file in (Path(MODEL), *models_in("out/data/store"), shutil.copy(MODEL, "alone")):
        with pytest.raises(cb.UserError, match="has changed since it was written"):
            cb.load(file)
    assert "has changed since" in command("export", "exported", "--model", "out").stderr
    run()
    assert Path(MODEL).read_bytes() == whole


def test_captions_that_change_while_they_are_read_are_not_kept_under_the_old_key(monkeypatch):
    captions, prepare = Path("photos/captions.txt"), Prepare.make
    replace_in(captions, "test_0000.jpg#0\t", "test_0000.jpg#0\tFirst: ")

    def after_an_edit(*arguments):
        replace_in(captions, "First: ", "Second: ")
        prepare(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Prepare, "make", after_an_edit)
        with pytest.raises(cb.UserError, match="changed during the run"):
            run()
    replace_in(captions, "Second: ", "First: ")
    run()
    assert "First: " in Path("out/data/prepared/test.json").read_text()
