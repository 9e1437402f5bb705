"""Cross-validation, outside rows and the nearest photo, in whole runs."""

import json

import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.datasets.demo import write_demo
from captionbench.datasets.prepared import read_captions
from captionbench.datasets.table import read_dataset
from captionbench.datasets.vocabulary import read_vocabulary
from data_folders import as_csv, write_files
from hub_models import save_model
from projects import FIRST, without_java_in, work

pytestmark = pytest.mark.xdist_group("other rows")
TINY = {
    "extract": {"weights": "random", "size": 64},
    "model": {"hidden_size": 16},
    "train": {"epochs": 3, "learning_rate": 0.03},
    "score": {"metrics": ["bleu4"], "further_seeds": False},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other rows")
    write_demo(folder / "photos", {"train": 12, "val": 6, "test": 12})
    with without_java_in(folder) as patch:
        patch.setattr("captionbench.scoring.photo_match.user_cache_path", folder.joinpath)
        yield folder


@pytest.fixture(scope="module")
def splits(folder):
    return read_dataset(folder / "photos").captions


def said(capsys):
    return capsys.readouterr().err.replace("\r", "\n")


def captions_in(path):
    return {row["image_id"]: row["caption"] for row in json.loads(path.read_text())}


def test_cross_validation_scores_every_photo_by_a_model_that_never_saw_it(folder, capsys):
    settings = {"data": {"folds": 3}, "variants": {"both": {"ensemble": "all"}}, **TINY}
    results = cb.run("photos", FIRST, "attention", [0, 1], "folds", **settings)
    phases = [f"train {FIRST} attention fold {n}" for n in (1, 2, 3)]
    assert work(said(capsys)) == (30, [*2 * phases, f"train {FIRST} attention on all photos"])
    assert "3-fold cross-validation, test split, 30 images" in results.text
    data, tested = folder / "folds/data", []
    scored = captions_in(data / f"run/results/{FIRST}/attention/seed1/captions.json")
    for n, place in enumerate(["", "fold2", "fold3"], 1):
        train, val, test = (
            read_captions(data / f"prepared/fold{n}/{s}.json") for s in ("train", "val", "test")
        )
        assert len({*train, *val, *test}) == len(train) + len(val) + len(test) == 30
        words = read_vocabulary(data / f"prepared/fold{n}/vocabulary.json").words[4:]
        assert all(word in str([*train.values()]).lower() for word in words)
        model = cb.load(data / f"run/models/{FIRST}/attention/seed1" / place, "random")
        assert model.caption(f"photos/images/{i}" for i in test) == [scored[i] for i in test]
        tested += test
    assert (
        sorted(tested) == list(scored) == list(captions_in(data / "ensembles/both/captions.json"))
    )
    assert len(captions_in(data / f"run/results/{FIRST}/attention/seed1/val_captions.json")) == 9
    assert CliRunner().invoke(app, "plan folds --json").stdout.strip() == "[]"
    steps = json.loads(CliRunner().invoke(app, "plan folds --json -S data.folds=4").stdout)
    assert [step["stage"] for step in steps][:2] == ["train", "train"]


def test_a_file_of_captions_is_a_row_and_compare_agrees_with_the_run(folder, splits, capsys):
    held_out = splits["val"] | splits["test"]
    write_files(folder, {"good.csv": as_csv((i, texts[0]) for i, texts in held_out.items())})
    variants = {"good": {"captions": "good.csv", "parameters": 5_000_000, "speed": 12.5}}
    results = cb.run("photos", FIRST, ["nic", "gru"], [0, 1], "mixed", variants=variants, **TINY)
    assert results.text.splitlines()[2] == "Use good."
    assert "The recommended model, good, was not trained here" in results.text
    row = results.table.set_index("encoder").loc["good"]
    assert (row["decoder"], row["encoder_params"], row["outside"]) == ("outside", 5_000_000, True)
    assert ">12.5<" in results.report.read_text(encoding="utf-8")
    scores = json.loads((folder / "mixed/metrics/scores.json").read_text())
    assert scores["recommended"] == {"name": "good", **scores["good"]}
    assert len(results.best.caption("photos/images/test_0000.jpg")) == 1
    assert "warning: The recommended model, good," in said(capsys)

    rows = [f"mixed/data/run/results/{FIRST}/{name}" for name in ("nic", "gru")]
    command = ["compare", "mixed/data/prepared/test.json", *rows, "mixed/data/outside/good"]
    found = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert list(found["seeds"].values()) == [2, 2, 1]
    theirs = pd.DataFrame(own["cider"] for own in found["systems"].values())
    ours = results.table[["cider", "cider_low", "cider_high"]]
    assert theirs[["score", "low", "high"]].to_numpy() == pytest.approx(ours, abs=1e-3)
    assert list(theirs["worse_than_best"]) == list(results.table["cider_p_all"] < 0.05)


def test_copies_of_training_photos_reach_the_page_and_the_nearest_photo_finds_them(folder, splits):
    names = list(splits["train"])
    rows = [
        (f"images/{i}", texts[0], s) for s in ("train", "val") for i, texts in splits[s].items()
    ]
    for name in names:
        photo = Image.open(folder / "photos/images" / name)
        photo.resize((150, 150)).save(folder / f"photos/small_{name}")
        rows.append((f"small_{name}", splits["train"][name][0], "test"))
    frame = pd.DataFrame(rows, columns=["image", "caption", "split"])
    frame["half"] = ["left", "right"] * 15
    results = cb.run(frame, FIRST, ["nic", "gru"], out="leak", data={"dir": "photos"}, **TINY)
    for name in names:
        (folder / f"photos/small_{name}").unlink()
    analysis = json.loads((folder / "leak/metrics/analysis.json").read_text())
    assert analysis["lines"]["nearest"]["bleu4"]["score"] == pytest.approx(100)
    assert (analysis["verdict"], analysis["slices"]) == (None, {})
    for text in (results.text, results.report.read_text(encoding="utf-8")):
        assert "0 validation and 12 test photo(s), such as" in text
        assert "100% of the test captions stand word for word in training" in text
        assert "but there is no verdict" in text


def test_a_table_of_no_trained_rows_and_a_long_winded_one(folder, splits, capsys):
    opening = "In this particular picture we are able to make out what appears to be"
    files = {
        "short.json": {i: texts[0] for i, texts in splits["test"].items()},
        "long.json": {i: f"{opening} {texts[0]} {texts[1]}" for i, texts in splits["test"].items()},
        "lost.json": dict.fromkeys(splits["test"], f"{opening} a dog on a very green lawn"),
    }
    write_files(folder, files)
    variants = {name[:-5]: {"captions": name} for name in files}
    results = cb.run("photos", [], [], out="none", variants=variants, score={"spice": "none"})
    assert work(said(capsys)) == (0, [])
    assert "val_cider" not in results.table
    assert results.text.splitlines()[2].startswith("Use short.")
    assert "Length, and not content, explains the low CIDEr and BLEU of long:" in results.text
    assert "Length lowers the CIDEr and BLEU of lost: its captions are 1.9 times" in results.text
    assert "Its content is weaker too" in results.text
    with pytest.raises(cb.UserError, match="trained no model"):
        results.best.caption("photos/images")


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"captions": "absent.json"}, r"variants\.theirs\.captions names .*which is no file"),
        ({"captions": "part.json"}, "has no caption for 11 of the 12 test photos: test_0001.jpg"),
        ({"captions": "other.json"}, r"variants\.theirs: .*no reference in the data for 1 of 1"),
        ({"captions": "part.json", "prompt": "x"}, r"no setting 'variants\.theirs\.prompt'"),
        ({"captioner": "photos"}, r"variants\.theirs cannot use photos"),
    ],
)
def test_an_outside_row_that_cannot_work_says_why(folder, variant, message):
    write_files(folder, {"part.json": {"test_0000.jpg": "a"}, "other.json": {"x.jpg": "a"}})
    with pytest.raises(cb.UserError, match=message):
        cb.run("photos", [], [], out="refused", variants={"theirs": variant})


def test_ready_made_captioners_write_each_photo_once_and_a_judge_marks_its_own(folder, capsys):
    networks = {kind: save_model(kind, kind)[0] for kind in ("llava", "blip", "siglip")}
    variants = {
        "chat": {"captioner": "llava", "prompt": "a dog", "max_tokens": 4},
        "plain": {"captioner": "blip", "prompt": "a red", "max_tokens": 3},
        "same": {"captions": "siglip.json"},
    }
    test = read_dataset(folder / "photos").captions["test"]
    write_files(folder, {"siglip.json": dict.fromkeys(test, "a star")})

    def run(split):
        score = {"metrics": ["photo_match:siglip"], "split": split}
        rows = {name: own for name, own in variants.items() if split == "test" or name != "same"}
        return cb.run("photos", [], [], out="ready", variants=rows, score=score), said(capsys)

    first, bars = run("val")
    assert "but there is no verdict" in first.text
    assert "caption chat: 100%" in bars
    results, bars = run("test")
    assert [line.split("| ")[-1][:5] for line in bars.splitlines() if "chat: 100%" in line][
        -1
    ] == "12/12"
    table = results.table.set_index("encoder")
    assert table.loc["chat", "encoder_params"] == networks["llava"].num_parameters()
    assert table["photo_match:siglip_low"].notna().all()
    chat, plain = (
        captions_in(folder / f"ready/data/outside/{name}/seed0/captions.json").values()
        for name in ("chat", "plain")
    )
    assert 0 < max(len(text.split()) for text in chat) <= 4
    assert all(text.startswith("a red") for text in plain)
    assert "The prompt of chat is: a dog" in results.text
    assert "same (web-trained, judge's own)" in results.text
