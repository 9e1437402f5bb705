"""`caption --out` and `--sidecars`: confidence, going on, corrections, and training on those."""

import csv
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import captionbench as cb
from captionbench.captioning.captioner import Captioner
from captionbench.cli import app
from captionbench.datasets.drafts import is_unchecked, mark_of
from captionbench.datasets.table import read_dataset
from projects import without_java_in

pytestmark = pytest.mark.xdist_group("drafts")
NAMES = [f"test_{number:04}.jpg" for number in range(12)]
MINE = "My own words, with a comma."


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drafts")
    cb.write_demo(folder / "demo", {"train": 60, "val": 20, "test": 12})
    settings = {
        "extract": {"size": 64, "weights": "random"},
        "model": {"hidden_size": 32},
        "train": {"epochs": 12, "learning_rate": 0.02},
        "score": {"metrics": ["cider"]},
    }
    with without_java_in(folder):
        return cb.run("demo", "test_resnet", "nic", **settings).export("exported")


@pytest.fixture
def caption(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("new").mkdir()
    for name in NAMES:
        shutil.copy(exported.parent / "demo/images" / name, "new")

    def run(*options, status=0):
        words = ["caption", "new", "--model", str(exported), *options]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def rows_in(file):
    text = Path(file).read_text(encoding="utf-8-sig").splitlines()
    return list(map(json.loads, text) if file.endswith("jsonl") else csv.DictReader(text))


def trained_on(folder="new"):
    found = read_dataset(Path(folder))
    return {Path(i).name: texts for own in found.captions.values() for i, texts in own.items()}


def test_every_output_has_the_same_captions_and_confidences(caption, exported):
    expected = [(one.caption, one.confidence) for one in cb.load(exported).each("new")]
    assert all(text[0].isupper() and text[-1] == "." and 0 <= sure <= 1 for text, sure in expected)
    printed = caption("--json", "--coco", "coco.json", "--out", "a.jsonl", "--sidecars").stdout
    caption("--out", "a.csv")
    tables = [json.loads(printed), json.loads(Path("coco.json").read_text())]
    for rows in (*tables, *map(rows_in, ["a.jsonl", "a.csv", "new/captionbench-drafts.csv"])):
        assert [(row["caption"], float(row["confidence"])) for row in rows] == expected
    assert [row["image"] for row in rows_in("a.csv")] == [f"new/{name}" for name in NAMES]
    assert Path("new/test_0000.txt").read_text() == f"{expected[0][0]}\n"


def test_a_photo_unlike_the_training_photos_is_left_empty(caption, exported):
    Image.new("RGB", (64, 64), "black").save("new/black.png")
    Image.effect_noise((64, 64), 90).save("new/noise.png")
    caption("--out", "a.csv", "--min-confidence", "0.05")
    empty = [row["image"] for row in rows_in("a.csv") if not row["caption"]]
    assert {"new/black.png", "new/noise.png"} <= set(empty)
    assert len(empty) <= 4
    assert "14 were done already" in caption("--out", "a.csv", "--min-confidence", "0.05").stderr
    caption("--out", "a.csv")
    assert [bool(row["caption"]) for row in rows_in("a.csv")] == [True] * 14
    caption("--out", "a.csv", "--min-confidence", "1")
    assert all(row["caption"] for row in rows_in("a.csv")), "Only --overwrite removes a draft."
    card = (exported / "README.md").read_text().partition("## Confidence")[2]
    assert [cell.strip() for cell in card.split("\n|")[3].split("|")[:2]] == ["0.00", "100%"]


def test_ctrl_c_keeps_what_is_done_and_the_next_call_does_the_rest(caption, monkeypatch):
    each, given = Captioner.each, []

    def five_at_most(captioner, photos):
        given.append(len(photos))
        yield from each(captioner, photos[:5])
        if len(photos) > 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(Captioner, "each", five_at_most)
    printed = caption("--json", "--coco", "coco.json", "--out", "a.csv", status=130).stdout
    assert len(json.loads(printed)) == len(json.loads(Path("coco.json").read_text())) == 5
    for status in (130, 0, 0):
        told = caption("--out", "a.csv", status=status).stderr
        assert ("the same command does the rest" in told) == bool(status)
    assert given == [12, 7, 2]
    assert [row["image"] for row in rows_in("a.csv")] == [f"new/{name}" for name in NAMES]


@pytest.mark.parametrize(
    ("file", "save"),
    [
        ("a.csv", lambda table, file: table.to_csv(file, index=False)),
        ("a.csv", lambda t, f: t.to_csv(f, index=False, sep=";", decimal=",", encoding="cp1252")),
        ("a.csv", lambda t, f: t.to_csv(f, index=False, sep="\t", encoding="utf-16")),
        ("a.jsonl", lambda table, file: table.to_json(file, orient="records", lines=True)),
    ],
)
def test_only_corrected_and_checked_rows_train_and_they_are_never_replaced(caption, file, save):
    caption("--out", file := f"new/{file}")
    with pytest.raises(cb.UserError, match="nobody has checked them"):
        trained_on()
    table = pd.DataFrame(rows_in(file)).astype({"confidence": float})
    table.loc[:5, "caption"] = [f"Café number {number}, as I see it." for number in range(6)]
    table.loc[6, "checked"], table.loc[7, "checked"], table.loc[8, "caption"] = "yes", "no", ""
    save(table.sort_values("confidence"), file)
    expected = {row.image: [row.caption] for row in table[:7].itertuples()}
    assert trained_on() == expected
    assert read_dataset(Path("new")).slices == {}
    assert "has no caption" not in str(read_dataset(Path("new")).problems)
    assert "4 photos have new captions" in caption("--out", file, "--overwrite").stderr
    assert trained_on() == expected
    scored = cb.score(file, dict.fromkeys(NAMES[:7], "a"), metrics="bleu1", tokenizer="words")
    assert "bleu1" in scored
    with pytest.raises(cb.UserError, match=r"no reference in .* for 1 of 1 results"):
        cb.score(file, {NAMES[7]: "a"}, metrics="bleu1")


@pytest.mark.parametrize("saved", ["=Café au lait.", "'=Café  au lait. ", "=CafÃ© au lait."])
def test_what_a_spreadsheet_does_by_itself_is_no_edit(saved):
    row = {"draft": mark_of("=Café au lait.")}
    assert is_unchecked(saved, row)
    assert not is_unchecked(saved.replace("au", "Au"), row)


def test_it_adds_to_a_table_of_peoples_captions_and_keeps_their_columns(caption):
    lines = [f"{name},{MINE},here" for name in NAMES[:6]] + [f"{NAMES[6]},,there"]
    Path("new/captions.csv").write_text("\r\n".join(["Image,Caption,place", *lines]))
    before = trained_on()
    caption("--out", "new/captions.csv", "--overwrite")
    rows = rows_in("new/captions.csv")
    assert [row["Image"] for row in rows] == NAMES
    assert [row["Caption"] == MINE for row in rows] == [True] * 6 + [False] * 6
    assert [row["place"] for row in rows[5:8]] == ["here", "there", ""]
    assert trained_on() == before


def test_an_edit_that_is_saved_while_it_writes_is_kept(caption, monkeypatch):
    each = Captioner.each

    def with_an_edit(captioner, photos):
        first, *others = each(captioner, photos)
        yield first
        Path("a.csv").write_text(f'image,caption\nnew/{NAMES[0]},Mine\nnew/{NAMES[5]},"{MINE}"\n')
        yield from others

    monkeypatch.setattr(Captioner, "each", with_an_edit)
    caption("--out", "a.csv")
    rows = rows_in("a.csv")
    assert ([row["caption"] for row in rows[:2]], len(rows)) == (["Mine", MINE], 12)


def test_sidecars_leave_peoples_alone_and_train_only_once_edited(caption):
    Path("new/test_0000.txt").write_text(MINE)
    Path("new/test_0001.jpg.txt").write_text(MINE)
    shutil.copy("new/test_0011.jpg", "new/test_0011.png")
    caption("--sidecars")
    assert not Path("new/test_0001.txt").exists()
    assert Path("new/test_0011.png.txt").is_file()
    for number in range(2, 6):
        Path(f"new/test_{number:04}.txt").write_text(MINE)
    # An editor that only saves it in its own way has changed nothing.
    draft = Path("new/test_0006.txt")
    draft.write_text(draft.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert "7 photos have new captions" in caption("--sidecars", "--overwrite").stderr
    assert trained_on() == {name: [MINE] for name in NAMES[:6]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "", "is no .csv or .jsonl file"),
        ("a.csv", "price,item\n3,tea\n", "lacks the headings image and caption"),
        ("a.csv", "image,caption\na.jpg,b,c\n", "line 2 has more cells"),
        ("a.jsonl", '{"image": "a.jpg", "caption": "b"}\n[1]\n', "line 2 is no JSON object"),
    ],
)
def test_a_file_of_another_kind_is_refused_and_kept(caption, name, text, message):
    Path(name).write_text(text)
    assert message in caption("--out", name, "--overwrite", status=1).stderr
    assert Path(name).read_text() == text
