"""Which columns and keys of reference and result files are scored."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from captionbench import UserError
from captionbench.cli import app
from captionbench.scoring import api, tools
from data_folders import CAPTIONS, NAMES, as_coco, as_csv, write_files

RESULTS = {name: f"a dog runs with toy {n}" for n, name in enumerate(NAMES)}


@pytest.fixture(autouse=True)
def right(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tools, "available_tools", lambda: tools.Tools(None, None))
    write_files(tmp_path, {"refs.json": as_coco(NAMES), "results.json": RESULTS})
    return api.score(CAPTIONS, RESULTS)["cider"]


def run(*arguments):
    return CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)


def cider(*arguments):
    result = run("score", *arguments)
    assert result.exit_code == 0, result.stderr
    return pytest.approx(json.loads(result.stdout)["cider"])


def table(*header, image=lambda n: NAMES[n]):
    rows = [(image(n), str(CAPTIONS[name]), RESULTS[name]) for n, name in enumerate(NAMES)]
    return [header, *rows]


def test_one_workbook_gives_its_answers_and_its_predictions(right):
    write_files(Path(), {"a.xlsx": {"a": table("image_path", "answer", "prediction")}})
    assert cider("a.xlsx", "results.json") == right
    assert cider("a.xlsx", "a.xlsx") == right


def test_predictions_alone_are_not_taken_for_references():
    write_files(Path(), {"a.csv": as_csv([("image", "prediction"), *RESULTS.items()])})
    refused = run("score", "a.csv", "results.json").stderr
    assert "'prediction', seems to be a model's" in refused
    assert "--caption-column" in refused
    assert cider("a.csv", "results.json", "--caption-column", "prediction") == 1000


def test_each_question_has_an_option_that_answers_it(right):
    rows = table("index", "people", "ours", image=int)
    write_files(Path(), {"a.csv": as_csv(rows), "b.csv": as_csv([rows[0], *rows[:0:-1]])})
    options = []
    for option, value in [
        ("--caption-column", "people"),
        ("--image-column", "index"),
        ("--result-image-column", "index"),
        ("--result-column", "ours"),
    ]:
        refused = run("score", "a.csv", "b.csv", *options)
        assert refused.exit_code == 1
        assert option in refused.stderr
        assert "data." not in refused.stderr
        options += [option, value]
    assert cider("a.csv", "b.csv", *options) == right
    compared = json.loads(run("compare", "a.csv", "a.csv", *options).stdout)
    assert compared["systems"]["a.csv"]["cider"]["score"] == pytest.approx(right)


@pytest.mark.parametrize("first", [0, 1, 100])
@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_a_file_name_counts_more_than_a_running_id(right, name, first):
    header = ("image_id", "file_name", "caption")
    rows = [(n, f"val/{image}", RESULTS[image]) for n, image in enumerate(NAMES[::-1], first)]
    records = [dict(zip(header, row, strict=True)) for row in rows]
    write_files(Path(), {"a.json": records, "a.csv": as_csv([header, *rows])})
    assert cider("refs.json", name) == right
    assert "They are paired by file name" in run("score", "refs.json", "a.json").stderr


def test_keys_that_agree_or_cannot_be_compared(right, capsys):
    def results(name):
        return [
            {"image_id": n, "file_name": name(n), "caption": RESULTS[NAMES[n]]} for n in range(8)
        ]

    capsys.readouterr()
    assert api.score("refs.json", results(NAMES.__getitem__))["cider"] == right
    assert "paired by" not in capsys.readouterr().err
    renamed = results("other{}.jpg".format)
    with pytest.raises(UserError, match="image_id may only count the rows"):
        api.score("refs.json", renamed)
    assert api.score("refs.json", renamed, result_image_column="image_id")["cider"] == right


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("annotations", {"file_name": "p5.jpg"}, "but its image_id is that of 'p0.jpg'"),
        ("annotations", {"caption": '{"en": "a dog"}'}, "annotation 1 holds a record"),
        ("images", {"id": 1}, "'p0.jpg' and 'p1.jpg' share the id"),
    ],
)
def test_references_that_contradict_themselves(part, change, message):
    references = as_coco(NAMES)
    references[part][0] |= change
    with pytest.raises(UserError, match=message):
        api.score(references, RESULTS)


def test_a_path_into_cocos_captions_keeps_its_ids(right):
    references = as_coco(NAMES)
    for item in references["annotations"]:
        item["caption"] = {"en": item["caption"], "de": f"Ein Hund, Nummer {item['image_id']}"}
    write_files(Path(), {"a.json": references})
    by_id = {n: RESULTS[name] for n, name in enumerate(NAMES)}
    assert api.score("a.json", by_id, caption_column="caption.en")["cider"] == pytest.approx(right)


def test_one_numbered_shard_of_references_stands_for_all(right):
    for n in (0, 1):
        rows = [{"file_name": name, "caption": CAPTIONS[name]} for name in NAMES[n::2]]
        pq.write_table(pa.Table.from_pylist(rows), f"test-0000{n}-of-00002.parquet")
    assert cider("test-00000-of-00002.parquet", "results.json") == right


def test_a_column_is_not_scored_against_itself(right):
    write_files(Path(), {"a.csv": as_csv(table("image", "truth", "caption"))})
    command = ["a.csv", "a.csv", "--result-column", "caption"]
    assert "would be scored against itself" in run("score", *command).stderr
    assert cider(*command, "--caption-column", "truth") == right


def shuffled(record):
    """Results in another order than the references' ids, which count from 0 too."""
    order = [3, 0, 6, 1, 7, 2, 5, 4]
    return [record(row, image, RESULTS[NAMES[image]]) for row, image in enumerate(order)]


@pytest.mark.parametrize(
    "record",
    [
        lambda row, image, text: {"doc_id": row, "cider": {"pred": text, "image_id": image}},
        lambda row, image, text: {"doc_id": row * 3 % 8, "doc": {"image_id": image}, "pred": text},
        lambda row, image, text: {"question_id": row, "image": image, "text": text},
        lambda row, image, text: {"id": row, "meta": {"file": NAMES[image]}, "text": text},
        lambda row, image, text: {"idx": row, "id": image, "prompt": f"Say {row}", "output": text},
        lambda row, image, text: {"doc_id": row, "coco_id": image, "text": text},
        lambda row, image, text: {"doc_id": row, "doc": {"image": image}, "text": text},
        lambda row, image, text: {"id": row, "photo": NAMES[image][:-4], "text": text},
        lambda row, image, text: {"image_id": image, "id": row, "caption": text},
        lambda row, image, text: {"question_id": image, "text": text, "reasoning": f"Hm {row}."},
        lambda row, image, text: {"image_id": image, "caption": f"By {row}", "prediction": text},
    ],
)
def test_results_are_paired_by_the_images_id(right, record):
    write_files(Path(), {"a.json": shuffled(record)})
    assert cider("refs.json", "a.json") == right


@pytest.mark.parametrize("counter", ["image_id", "id"])
def test_a_running_number_beside_another_id_is_asked_about(right, counter):
    records = shuffled(lambda row, image, text: {counter: row, "coco_id": image, "caption": text})
    write_files(Path(), {"a.json": records})
    assert f"'{counter}', 'coco_id' all name images" in run("score", "refs.json", "a.json").stderr
    assert cider("refs.json", "a.json", "--result-image-column", "coco_id") == right


def test_a_running_number_does_not_stand_in_for_ids_that_are_unknown():
    records = shuffled(
        lambda row, image, text: {"doc_id": row, "image_id": image + 50, "text": text}
    )
    write_files(Path(), {"a.json": records})
    assert "'doc_id', 'image_id' all name images" in run("score", "refs.json", "a.json").stderr


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_rows_without_an_id_pair_only_with_the_same_rows(right, name):
    def write(name, order=1):
        rows = [("prompt", "predict", "label")]
        rows += [("Describe it.", RESULTS[n], str(CAPTIONS[n])) for n in NAMES[::order]]
        records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
        write_files(Path(), {name: as_csv(rows) if "csv" in name else records})
        return name

    assert cider(write(name), name) == right
    assert cider(name, write(f"same {name}")) == right
    for other in (write(f"other {name}", -1), "results.json"):
        assert "No column names images" in run("score", name, other).stderr


def test_splits_do_not_matter_to_a_score(right):
    rows = [(*row, "holdout") for row in table("image", "answer", "prediction")[1:]]
    write_files(Path(), {"a.csv": as_csv([("image", "answer", "prediction", "split"), *rows])})
    assert cider("a.csv", "a.csv") == right
