"""Where two columns, files or keys could serve; and advice that works when it is followed."""

import json

import pytest
from typer.testing import CliRunner

from captionbench import UserError
from captionbench.cli import app
from captionbench.datasets.readers import workbook
from data_folders import (
    CAPTIONS,
    NAMES,
    PAIRS,
    SPLIT_OF,
    as_coco,
    as_csv,
    captions_of,
    read,
    splits_of,
    warnings_of,
    write_files,
    write_photos,
)

FIRST = {name: texts[:1] for name, texts in CAPTIONS.items()}
FILLERS = {
    "flag": lambda n: n % 2 == 0,
    "word": lambda n: ["good", "bad"][n % 2],
    "address": lambda n: f"https://example.org/{n}",
    "prompt": lambda n: "Describe the photo.",
    "prose": lambda n: f"Some other words, number {n}",
}


@pytest.fixture
def folder(tmp_path):
    write_photos(tmp_path, NAMES)
    return tmp_path


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def beside(right, other, filler):
    rows = [(name, FILLERS[filler](n), FIRST[name][0]) for n, name in enumerate(NAMES)]
    return {"a.csv": as_csv([("image", other, right), *rows])}


@pytest.mark.parametrize(
    ("right", "other", "filler"),
    [
        ("story", "text_detected", "flag"),
        ("description", "has_caption", "flag"),
        ("description", "caption_quality", "word"),
        ("description", "caption_link", "address"),
        ("answer", "prediction", "prose"),
        ("answer", "question", "prompt"),
        ("caption", "prediction", "prose"),
    ],
)
def test_content_counts_as_much_as_a_heading(folder, right, other, filler):
    assert captions_of(read(folder, beside(right, other, filler))) == FIRST


@pytest.mark.parametrize(
    ("right", "other", "filler"),
    [
        ("story", "prediction", "prose"),
        ("comment", "generated_caption", "prose"),
        ("story", "caption_quality", "word"),
        ("gt", "text", "prose"),
    ],
)
def test_where_two_columns_could_serve_it_asks(folder, right, other, filler):
    write_files(folder, beside(right, other, filler))
    refused = check(folder).stderr
    assert f"'{other}', '{right}' could each hold captions" in refused
    assert "data.caption_columns is --caption-column" in refused
    assert check(folder, "--caption-column", right).exit_code == 0
    assert captions_of(read(folder, caption_columns=right)) == FIRST


def sidecars(suffix, text):
    return {name.replace(".jpg", suffix): text(name) for name in NAMES}


@pytest.mark.parametrize(("right", "other"), [(".caption", ".txt"), (".txt", ".caption")])
def test_tags_are_not_merged_with_sentences(folder, right, other):
    sentences = sidecars(right, lambda name: FIRST[name][0])
    dataset = read(folder, sentences | sidecars(other, lambda _: "1dog, solo, long hair, grass"))
    assert captions_of(dataset) == FIRST
    assert f"set data.annotations to {other}" in warnings_of(dataset)[0]
    assert captions_of(read(folder, annotations=other))["p0.jpg"] == [
        "1dog, solo, long hair, grass"
    ]
    assert captions_of(read(folder, sidecars(other, lambda name: FIRST[name][0]))) == FIRST
    with pytest.raises(UserError, match=r"Set data.annotations to .caption or to .txt, or list"):
        read(folder, sidecars(other, lambda name: CAPTIONS[name][1]))
    assert captions_of(read(folder, annotations=right)) == FIRST
    both = captions_of(read(folder, annotations=(right, other)))
    assert {name: sorted(texts) for name, texts in both.items()} == CAPTIONS


def test_an_annotation_whose_file_name_contradicts_its_id(folder):
    content = as_coco(NAMES)
    content["annotations"][0]["file_name"] = "p5.jpg"
    with pytest.raises(
        UserError, match=r"annotation 1: Its file_name is 'p5.jpg', but its image_id"
    ):
        read(folder, {"a.json": content})


REPORTS = [
    ("uid", "findings", "impression"),
    *((f"u{n}", f"Finding number {n}", f"All is well {n}") for n in range(4)),
]
VIEWS = [
    ("uid", "filename", "projection"),
    *((f"u{n // 2}", name, "FL"[n % 2]) for n, name in enumerate(NAMES)),
]
FINDINGS = {name: [f"Finding number {n // 2}"] for n, name in enumerate(NAMES)}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"image_column": "uid"},
        {"group": "uid"},
        {"annotations": "reports.csv"},
        {"annotations": ("reports.csv", "views.csv")},
    ],
)
def test_two_tables_are_joined_and_a_reports_views_stay_together(folder, settings):
    with pytest.raises(UserError, match="'findings', 'impression' could each hold captions"):
        read(folder, {"reports.csv": as_csv(REPORTS), "views.csv": as_csv(VIEWS)}, **settings)
    dataset = read(folder, caption_columns="findings", **settings)
    assert captions_of(dataset) == FINDINGS
    assert "joined on 'uid' to views.csv" in dataset.source
    splits = splits_of(dataset)
    assert all(splits[a] == splits[b] for a, b in zip(NAMES[::2], NAMES[1::2], strict=True))


def test_a_join_follows_image_id_and_not_each_tables_own_count(folder):
    photos = [
        ("id", "file_name", "split"),
        *((n + 10, name, SPLIT_OF[name]) for n, name in enumerate(NAMES)),
    ]
    texts = [(n + 10, NAMES.index(name) + 10, text) for n, (name, text) in enumerate(PAIRS)]
    files = {"photos.csv": as_csv(photos), "b.csv": as_csv([("id", "image_id", "caption"), *texts])}
    dataset = read(folder, files)
    assert (captions_of(dataset), splits_of(dataset)) == (CAPTIONS, SPLIT_OF)


def test_two_running_ids_are_not_joined(folder):
    photos = [("id", "file_name", "report_id"), *((n, name, 7 - n) for n, name in enumerate(NAMES))]
    reports = [("id", "caption"), *((7 - n, FIRST[name][0]) for n, name in enumerate(NAMES))]
    with pytest.raises(UserError, match="give the column that they share one heading"):
        read(folder, {"photos.csv": as_csv(photos), "reports.csv": as_csv(reports)})
    reports[0] = ("report_id", "caption")
    assert captions_of(read(folder, {"reports.csv": as_csv(reports)})) == FIRST


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.json"])
def test_a_numeric_index_is_the_id_once_that_is_confirmed(tmp_path, name):
    write_photos(tmp_path, [f"{n}.jpg" for n in range(8)])
    rows = [("index", "caption"), *((n, f"photo number {n}") for n in range(8))]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    write_files(
        tmp_path, {name: {"csv": as_csv(rows), "lsx": {"a": rows}, "son": records}[name[-3:]]}
    )
    refused = check(tmp_path).stderr
    assert "unless 'index' is more than the rows' numbers" in refused
    assert "data.image_column is --image-column" in refused
    assert check(tmp_path, "--image-column", "index").exit_code == 0
    assert captions_of(read(tmp_path, image_column="index"))["3.jpg"] == ["photo number 3"]


@pytest.mark.parametrize("count", [1, 5])
def test_too_few_photos_are_told_how_many_it_takes(folder, count):
    rows = [("image", "caption"), *PAIRS]
    with pytest.raises(
        UserError, match=rf"\A[^\n]*\n.*are {count} usable .* at least six [^\n]*\Z"
    ):
        read(folder, {"a.csv": as_csv(rows[: 1 + 2 * count])})
    assert len(read(folder, {"a.csv": as_csv(rows[:13])}).images) == 6


def test_a_small_split_and_too_few_groups_get_remedies_that_work(folder):
    rows = [(n, FIRST[n][0], "test" if n == "p0.jpg" else "train", n < "p4", n) for n in NAMES]
    files = {"a.csv": as_csv([("image", "caption", "split", "site", "patient"), *rows])}
    with pytest.raises(UserError, match=r"test split has 1 usable .* set data.splits to hash"):
        read(folder, files, image_column="image")
    with pytest.raises(UserError, match=r"in 2 group.* set data.group to a finer column"):
        read(folder, image_column="image", splits="hash", group="site")
    assert len(read(folder, image_column="image", splits="hash", group="patient").images) == 8


def test_like_problems_are_one_message(tmp_path):
    names = [f"photo of {word}.jpg" for word in "abcdefghijklmnopqrstuvwxyz"]
    write_photos(tmp_path, names[:20])
    splits = ["train", "val", "train", "test"]
    rows = [
        (name, "a dog", splits[n % 4], f"g{n // 2}" if n < 12 else "")
        for n, name in enumerate(names)
    ]
    write_files(tmp_path, {"a.csv": as_csv([("image", "caption", "split", "patient"), *rows])})
    told = check(tmp_path, "--group", "patient").stderr
    for words in ("has no patient", "The patient", "is missing"):
        assert told.count(words) == 1
    assert "The like holds for 5 more: photo of v.jpg, photo of w.jpg" in told
    listed = json.loads(check(tmp_path, "--json").stdout)["problems"]
    assert [p["line"] for p in listed if "is missing" in p["message"]] == list(range(22, 28))


def test_a_wide_workbook_is_refused_at_its_first_wide_row(folder, monkeypatch):
    rows = []
    monkeypatch.setattr(workbook, "RawRow", lambda *row: rows.append(row))
    sheet = [["a title"], *[["image", "caption", *range(1000)]] * 3]
    with pytest.raises(UserError, match="sheet wide, line 2: It has more than 1,000 columns"):
        read(folder, {"a.xlsx": {"wide": sheet}})
    assert len(rows) == 1


@pytest.mark.parametrize("settings", [{}, {"annotations": ("captions.csv", "images.csv")}])
@pytest.mark.parametrize("written", [str, float])
def test_a_table_of_ids_counts_more_than_photos_that_are_numbered(tmp_path, settings, written):
    files = [f"{number:04}.jpg" for number in range(8)]
    write_photos(tmp_path, files)
    texts = [text for (text,) in FIRST.values()]
    tables = {
        "captions.csv": [("image_id", "caption"), *((written(7 - n), texts[n]) for n in range(8))],
        "images.csv": [("id", "file_name"), *((7 - n, files[n]) for n in range(8))],
    }
    dataset = read(tmp_path, {name: as_csv(rows) for name, rows in tables.items()}, **settings)
    assert captions_of(dataset) == {file: [text] for file, text in zip(files, texts, strict=True)}


def test_two_counts_of_rows_are_not_joined_where_another_column_names_the_photo(tmp_path):
    write_photos(tmp_path, NAMES)
    rows = [(n, 7 - n, *FIRST[NAMES[7 - n]]) for n in range(8)]
    tables = {
        "captions.csv": as_csv([("id", "img", "caption"), *rows]),
        "images.csv": as_csv([("id", "file_name"), *enumerate(NAMES)]),
    }
    with pytest.raises(UserError, match=r"join with images.csv on 'img'. If so, set data.image_c"):
        read(tmp_path, tables)
    assert captions_of(read(tmp_path, image_column="img")) == FIRST


@pytest.mark.parametrize("heading", ["prediction", "tags"])
def test_a_lone_column_that_may_not_be_peoples_captions_is_asked_about(tmp_path, heading):
    write_photos(tmp_path, NAMES)
    with pytest.raises(UserError, match=f"Its only text, '{heading}', seems to be"):
        read(tmp_path, {"a.csv": as_csv([("image", heading), *PAIRS])})
    assert captions_of(read(tmp_path, caption_columns=heading)) == CAPTIONS


def test_rows_in_several_languages_are_told_of(tmp_path):
    write_photos(tmp_path, NAMES)
    rows = [(*pair, ("en", "de")[n % 2]) for n, pair in enumerate(PAIRS)]
    dataset = read(tmp_path, {"a.csv": as_csv([("image", "caption", "language"), *rows])})
    assert "has 'de', 'en', and all are read as one language" in warnings_of(dataset)[0]
