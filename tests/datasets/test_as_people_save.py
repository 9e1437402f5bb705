import csv
import json
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from captionbench import UserError
from captionbench.datasets import text_files
from captionbench.datasets.readers.detection import read_file
from captionbench.datasets.readers.entries import Reading
from data_folders import (
    CAPTIONS,
    NAMES,
    PAIRS,
    as_coco,
    as_csv,
    as_json_lines,
    captions_of,
    checked,
    read,
    warnings_of,
    write_files,
    write_photos,
)

ROWS = [("image", "caption"), *PAIRS]
PLAIN = as_csv(ROWS, lineterminator="\n")
OF_ANY_FEW_PHOTOS = r"There are so few|Models are chosen on|.*stand word for word in training"


def with_names(spell):
    return as_csv([ROWS[0], *((spell(name), text) for name, text in PAIRS)])


def unquoted(pattern):
    return "".join(pattern.format(*row) for row in ROWS)


SAVED = {
    "BOM": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.encode("utf-16"),
    "UTF-16 without a mark": PLAIN.encode("utf-16-be"),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "semicolons": as_csv(ROWS, delimiter=";"),
    "Excel's sep line": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "backslash escapes": as_csv(ROWS, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "a space before the quote": as_csv(ROWS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "unquoted commas": unquoted("{},{}\n"),
    "unquoted semicolons": unquoted("{};{}\n"),
    "unquoted commas first": unquoted("{1},{0}\n"),
    "unquoted commas in the middle": unquoted("{},{},7\n").replace("caption,7", "caption,stars"),
    "unquoted commas and no header": unquoted("{},{}\n").partition("\n")[2],
    "line breaks in a caption": as_csv((n, t.replace(" dog", "\r\ndog")) for n, t in ROWS),
    "header case and wording": PLAIN.replace("image,caption", " Photo File , DESCRIPTION"),
    "a header in Bangla": PLAIN.replace("image,caption", "ছবি,বিবরণ"),
    "a title": "Image captions, May 2026\nExported by us,\n\n" + PLAIN,
    "empty rows and columns": PLAIN.replace("\n", ",,\n\n,,,\n"),
    "two files joined": as_csv(ROWS[:5]) + "\ufeff" + as_csv([ROWS[0], *ROWS[5:]]),
    "a comment": PLAIN + "# checked\n",
    "padded names": with_names(lambda name: f" {name} "),
    "marks of direction": with_names(lambda name: f"\u200f{name}\u200e"),
    "letter case": with_names(str.upper),
    "no suffix": with_names(lambda name: name[:-4]),
    "numbered names": with_names(lambda name: f"{name}#0"),
    "a token file from a spreadsheet": as_csv((f"{name}#0", text) for name, text in PAIRS),
    "another machine's paths": with_names(lambda name: f"C:\\Users\\me\\{name}"),
    "addresses": with_names(lambda name: f"https://example.org/a/{name}?size=2"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_like_a_clean_one(folder, content):
    clean = read(folder, {"a.csv": PLAIN})
    dataset = read(folder, {"a.csv": content})
    assert dataset == clean
    assert captions_of(dataset) == CAPTIONS
    assert warnings_of(dataset) == []


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("start", ["my phötos/", ".\\MY PHÖTOS\\", "data/my phötos//"])
def test_folders_in_names_may_be_spelt_any_way(folder, start, form):
    clean = read(folder, {"a.csv": with_names(lambda name: f"my phötos/{name}")})
    spelt = unicodedata.normalize(form, start)
    dataset = read(folder, {"a.csv": with_names(lambda name: spelt + name)})
    assert dataset == clean


def test_two_spellings_are_one_image_but_two_files_are_two(tmp_path):
    write_photos(tmp_path, [*NAMES, "cats/1.jpg", "dogs/1.jpg"])
    more = "P0.JPG,also this\ncats/1.jpg,a cat\ndogs\\1.jpg,a dog\n"
    captions = captions_of(read(tmp_path, {"a.csv": PLAIN + more}))
    assert captions["p0.jpg"] == [*CAPTIONS["p0.jpg"], "also this"]
    assert (captions["cats/1.jpg"], captions["dogs/1.jpg"]) == (["a cat"], ["a dog"])
    with pytest.raises(UserError, match=r"line 18: hens/1.jpg is missing. Is cats/1.jpg meant"):
        read(tmp_path, {"a.csv": PLAIN + "hens/1.jpg,a hen"})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", PLAIN),
        ("a.json", json.dumps(as_coco(NAMES), ensure_ascii=False)),
        ("a.txt", "".join(f"{name}#0\t{text}\n" for name, text in PAIRS)),
    ],
)
def test_windows_1252_is_read_with_a_sample_to_judge_it_by(folder, name, text):
    dataset = read(folder, {name: text.encode("cp1252")})
    assert captions_of(dataset) == CAPTIONS
    (warning,) = warnings_of(dataset)
    assert "Read as Windows-1252" in warning
    assert "A café dog" in warning


@pytest.mark.parametrize("placeholder", ["N/A", "#REF!", "???? ???", "-", "nan"])
def test_a_placeholder_is_no_caption(folder, placeholder):
    dataset = read(folder, {"a.csv": f"{PLAIN}p0.jpg,{placeholder}"})
    assert captions_of(dataset) == CAPTIONS
    assert warnings_of(dataset) == ["a.csv, line 18: p0.jpg has no caption here."]


@pytest.mark.parametrize(
    ("spoil", "concern"),
    [
        (lambda text: [text], None),
        (lambda text: [f"{text} | Another one"], "100% of the captions hold a |"),
        (lambda text: [f"<colour>red</colour> {text}"], "hold tags"),
        (lambda text: [text.encode().decode("cp1252")], "look garbled"),
        (lambda text: [text, text], "the same caption twice"),
        (lambda text: ["Describe it."], "Most captions are 'Describe it.'"),
        (lambda text: [text, f"একটি কুকুর দৌড়াচ্ছে {text[-12:]}"], "50% of the captions are in Latin"),
    ],
)
def test_captions_that_look_like_a_mistake_get_a_warning(folder, spoil, concern):
    rows = [(name, spoilt) for name, text in PAIRS for spoilt in spoil(text)]
    write_files(folder, {"a.csv": as_csv([ROWS[0], *rows])})
    told = [problem["message"] for problem in checked(folder)["problems"]]
    found = [message for message in told if not re.match(OF_ANY_FEW_PHOTOS, message)]
    assert [concern in message for message in found] == ([True] if concern else [])


def test_stray_quotation_marks_swallow_no_rows(folder):
    text = PLAIN + 'p0.jpg,"An open mark\np1.jpg,A nail of 5"\np2.jpg,"Stop" says the sign\n'
    dataset = read(folder, {"a.csv": text})
    last = [captions_of(dataset)[name][-1] for name in NAMES[:3]]
    assert last == ['"An open mark', 'A nail of 5"', '"Stop" says the sign']
    assert "line 18: A quotation mark is never closed" in warnings_of(dataset)[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            unquoted("{},собака бежит\n").replace("image,с", "image,").encode("cp1251"),
            "Save it as UTF-8",
        ),
        ("a.csv", unquoted("{},一只狗在跑\n").encode("gbk"), "Save it as UTF-8"),
        ("a.csv", PLAIN.encode() + b"p0.jpg,caf\xe9", "line 18: This is not UTF-8"),
        ("a.csv", PLAIN + "and so on\n", "line 18: 'and so on' is not a row"),
        ("a.csv", PLAIN + ",another dog\n", "line 18: It has a caption but no image"),
        ("a.csv", PLAIN + 'p0.jpg,"a dog","a cat"\n', "line 18: It has 3 cells"),
        (
            "a.csv",
            "image,caption 1,caption 2\np0.jpg,a b,c d\np1.jpg,a, b,c d\n",
            "line 3: It has 4 cells",
        ),
        (
            "a.csv",
            "image,caption,\np0.jpg,a dog,\np1.jpg,a dog, a cat\n",
            "line 3: .* without a heading",
        ),
        ("a.csv", "p0.jpg,a dog,a cat\np1.jpg,a hen,a fox\n", "columns 2, 3 could each hold"),
        ("a.csv", "image,findings,impression\np0.jpg,a b,c d\n", "'findings', 'impression' could"),
        ("a.csv", "image,描述,comment\np0.jpg,一只狗在跑,ok\n", "'描述', 'comment' could"),
        (
            "a.csv",
            as_csv([("image", "text", "answer"), *((n, "Describe it.", t) for n, t in PAIRS)]),
            "'text', 'answer' could",
        ),
        ("a.txt", "p0.jpg a dog runs\n", "a.txt: It is empty, or in no format"),
        ("a.csv", "image,stars\np0.jpg,5\n", "a.csv: No column holds captions"),
        ("a.csv", "image,caption\nx.jpg,a dog\n", "None of the 1 images.*such as my phötos/p0.jpg"),
        ("a.csv", PLAIN + "p0.jpg,\"['a dog', 'a ca\"\n", "line 18: .* begins as a list"),
        ("a.csv", PLAIN + "p0.jpg," + "dog " * 50_000, "line 18: .*the limit is 10,000"),
        ("a.csv", "image,caption" + ",x" * 1000 + "\np0.jpg,a dog\n", "more than 1,000 columns"),
        (
            "a.jsonl",
            as_json_lines([{"image": "p0.jpg", "text": "a"}]) + "{oops\n",
            "line 2: .*not valid",
        ),
        (
            "a.jsonl",
            as_json_lines({"image": n, "text": t} for n, t in [*PAIRS, ("p0.jpg", 7)]),
            "line 17: The caption 7",
        ),
        (
            "a.json",
            {**as_coco(NAMES), "images": [{"id": 0, "file_name": "p0.jpg"}]},
            "annotation 3: No entry",
        ),
        ("captions.json", "[" * 101 + "]" * 101, "nested more than 100 levels"),
        ("captions.json", "[" * 1_000_000, "nested more than 100 levels"),
        ("a.xlsx", b"PK\x03\x04 cut short", "a.xlsx: It cannot be read as a workbook"),
        ("a.zip", b"PK", "Unpack or convert a.zip"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_what_is_unclear_is_refused_with_its_cause(folder, name, content, message):
    with pytest.raises(UserError, match=message):
        read(folder, {name: content})


def test_a_huge_file_is_refused_before_it_is_read(folder):
    write_files(folder, {"a.csv": PLAIN * 200})
    with (folder / "a.csv").open("r+b") as file:
        file.truncate(text_files.ANNOTATION_BYTES + 1)
    with pytest.raises(UserError, match=r"a\.csv: It holds more than 1\.0 GB"):
        read(folder)


def test_a_workbook_is_limited_by_what_it_unpacks_to(folder, monkeypatch):
    write_files(folder, {"a.xlsx": {"Data": ROWS * 100}})
    monkeypatch.setattr(text_files, "ANNOTATION_BYTES", 2 * (folder / "a.xlsx").stat().st_size)
    with pytest.raises(UserError, match=r"a\.xlsx: It holds more than"):
        read(folder)


def test_control_codes_reach_neither_captions_nor_the_terminal(folder):
    records = [{"image": name, "text": "a\x00dog\x1b[0m\ud83d"} for name in NAMES]
    assert captions_of(read(folder, {"a.json": records}))["p0.jpg"] == ["a dog"]
    with pytest.raises(UserError, match=r"\\x1b\[2J.jpg is missing"):
        read(folder, {"a.json": [*records, {"image": "\x1b[2J.jpg", "text": "a"}]})


WORDS = st.text("ab é狗কি,;|\t\n\"'\\#=.1", max_size=20).map(lambda text: f"a {text}")
WRITERS = st.sampled_from(
    [
        *(lambda rows, d=d: as_csv([ROWS[0], *rows], delimiter=d) for d in ",;\t|"),
        lambda rows: as_csv([ROWS[0], *rows], quoting=csv.QUOTE_ALL),
        lambda rows: as_csv([ROWS[0], *((name, repr([text])) for name, text in rows)]),
        lambda rows: as_json_lines({"file_name": name, "text": text} for name, text in rows),
    ]
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "captions.txt"


@given(st.lists(WORDS, min_size=2, max_size=6), WRITERS, st.sampled_from(["utf-8", "utf-16"]))
def test_whatever_a_program_writes_is_read_back(scratch, texts, write, encoding):
    rows = [(f"{n}.jpg", text) for n, text in enumerate(texts)]
    scratch.write_bytes(write(rows).encode(encoding))
    file = read_file(scratch, "captions.txt", Reading())
    assert [(e.image, *e.captions) for e in file.entries] == [
        (n, " ".join(t.split())) for n, t in rows
    ]
    assert file.problems == []


@given(
    st.sampled_from(
        [PLAIN, json.dumps(as_coco(NAMES)), SAVED["a title"], SAVED["unquoted commas"]]
    ),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.binary(max_size=3)), max_size=4),
)
def test_a_damaged_file_is_read_or_refused_by_name(scratch, text, edits):
    content = bytearray(text.encode())
    for place, length, replacement in edits:
        start = int(place * len(content))
        content[start : start + length] = replacement
    scratch.write_bytes(content)
    try:
        file = read_file(scratch, "captions.txt", Reading())
        said = [str(problem) for problem in file.problems] if file else []
    except UserError as error:
        said = [str(error)]
    assert all(message.startswith("captions.txt") for message in said)
