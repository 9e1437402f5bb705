import csv
import json
from pathlib import Path
from statistics import fmean

import pytest
from typer.testing import CliRunner

from captionbench.cli import app
from captionbench.scoring import tools


def entries(*pairs):
    return [{"image_id": image, "caption": caption} for image, caption in pairs]


REFERENCES = {
    "images": [{"id": n, "file_name": name} for n, name in enumerate(["dog.jpg", "café.jpg"], 1)],
    "annotations": entries((1, "A dog runs."), ("1", "A brown dog."), (2, "Un café noir.")),
}
RESULTS = entries((1, "a dog runs"), (2, "un café noir"))


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def score(tmp_path, monkeypatch):
    """Runs the command on the given content, as on a machine with no Java and no model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tools, "available_tools", lambda: tools.Tools(None, None))

    def run(references=REFERENCES, results=RESULTS, *options):
        for name, content in {"refs.json": references, "results.json": results}.items():
            if content is not None:
                data = content if isinstance(content, bytes) else json.dumps(content).encode()
                Path(name).write_bytes(data)
        arguments = ["score", "refs.json", "results.json", *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


def test_equals_the_official_scores(shared, tmp_path):
    found = tools.available_tools()
    if found.java is None:
        pytest.skip("needs Java; run `make setup`")
    folder = shared / "scoring-reference"
    files = [str(folder / "references.json"), str(folder / "results.json")]
    options = ["--json", "--spice", "none", "--per-image", str(tmp_path / "each.csv")]
    result = CliRunner().invoke(app, ["score", *files, *options], catch_exceptions=False)

    official = json.loads((folder / "expected.json").read_bytes())
    del official["SPICE"]
    expected = {key.lower().replace("bleu_", "bleu"): 100 * v for key, v in official.items()}
    scores = json.loads(result.stdout)
    assert scores.pop("signature")["tokenizer"] == "ptb"
    assert scores == pytest.approx(expected, abs=100 * 1e-4)
    assert result.stderr == ""
    rows = read_csv(tmp_path / "each.csv")
    assert list(rows[0]) == ["image_id", *scores]
    assert fmean(float(row["cider"]) for row in rows) == pytest.approx(expected["cider"])


def test_spice_is_computed_by_default(score, monkeypatch):
    parser = tools.parser_version() or pytest.skip("needs the spaCy model; run `make setup`")
    monkeypatch.setattr(tools, "available_tools", lambda: tools.Tools(None, parser))
    references = {"annotations": entries((1, "A brown dog."), (2, "A red bus."))}
    result = score(references, entries((1, "a brown dog"), (2, "two cats")), "--json")
    scores = json.loads(result.stdout)
    assert scores["spice_spacy"] == pytest.approx(50)
    assert scores["signature"]["spice_parser"] == parser


def test_missing_tools_give_one_warning_and_absent_metrics(score):
    result = score()
    assert result.exit_code == 0
    assert result.stderr.count("warning:") == 1
    assert "rouge_l      100.00" in result.stdout
    assert "tokenizer: regex" in result.stdout
    assert "meteor" not in result.stdout


@pytest.mark.parametrize("ids", [("1", "2"), (1.0, 2.0), ("dog.jpg", "café.jpg"), (1, "café.jpg")])
def test_images_are_matched_by_id_of_any_type_or_by_file_name(score, ids):
    results = entries(*zip(ids, ["a dog runs", "un café noir"], strict=True))
    assert json.loads(score(REFERENCES, results, "--json").stdout)["rouge_l"] == 100


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_unicode_encodings_are_detected(score, encoding):
    results = json.dumps(RESULTS, ensure_ascii=False).encode(encoding)
    assert json.loads(score(REFERENCES, results, "--json").stdout)["rouge_l"] == 100


def test_references_without_a_result_are_left_out_and_named(score):
    references = {"annotations": [*REFERENCES["annotations"], *entries(("extra", "A bus."))]}
    result = score(references, RESULTS, "--json")
    assert json.loads(result.stdout)["rouge_l"] == 100
    assert "no result for 1 of the 3 images in refs.json; they are left out: extra" in result.stderr


def test_csv_ids_do_not_become_formulas(score):
    pairs = entries(*((image, "a dog") for image in ["=1+1", "+a", "-a", "@a", " =a", -3, "é,\r"]))
    score({"annotations": pairs}, pairs, "--per-image", "new/each.csv")
    cells = [row["image_id"] for row in read_csv("new/each.csv")]
    assert cells == ["'=1+1", "'+a", "'-a", "'@a", "' =a", "-3", "é,\r"]


@pytest.mark.parametrize(
    ("target", "message"),
    [("refs.json", "an input"), (".", "is a folder"), ("refs.json/a.csv", "is no folder")],
)
def test_an_unfit_csv_path_is_refused(score, target, message):
    result = score(REFERENCES, RESULTS, "--per-image", target)
    assert result.exit_code == 1
    assert message in result.stderr
    assert json.loads(Path("refs.json").read_bytes()) == REFERENCES


TWINS = {**REFERENCES, "images": [{"id": n, "file_name": "a.jpg"} for n in (1, 2)]}


@pytest.mark.parametrize(
    ("references", "results", "file", "cause"),
    [
        (None, RESULTS, "refs.json", "cannot be read"),
        (b"", RESULTS, "refs.json", "not valid JSON"),
        (RESULTS, REFERENCES, "refs.json", "swapped"),
        ({"images": []}, RESULTS, "refs.json", '"annotations"'),
        ({**REFERENCES, "images": [3]}, RESULTS, "refs.json", '"images" must be'),
        ({"annotations": [{"image_id": 1}]}, RESULTS, "refs.json", 'annotation 1 has no "caption"'),
        (TWINS, entries(("a.jpg", "a")), "refs.json", "1, 2 share the file name a.jpg"),
        (REFERENCES, REFERENCES, "results.json", "swapped"),
        (REFERENCES, b"id,caption,guess\n1,a dog,a cat", "results.json", "unclear which to score"),
        (REFERENCES, [], "results.json", "no list of captions"),
        (REFERENCES, '["собака"]'.encode("cp1251"), "results.json", "Save it as UTF-8"),
        (REFERENCES, ["a dog"], "results.json", 'result 1 has no "image_id"'),
        (REFERENCES, entries((1, None)), "results.json", "(image 1) has the caption null"),
        (REFERENCES, entries((True, "a")), "results.json", "has the id true"),
        (REFERENCES, entries((1, "a"), (9, "b")), "results.json", "1 of 2 results: 9."),
        (REFERENCES, entries((1, "a"), ("dog.jpg", "b")), "results.json", "these images: 1."),
    ],
)
def test_bad_input_names_the_file_and_the_cause(score, references, results, file, cause):
    result = score(references, results, "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(f"error: {file}")
    assert cause in result.stderr


TABLE = (
    "Photo;Caption\r\nDog.JPG;A dog runs.\r\ndog.jpg;A brown dog.\r\n\r\ncafé.jpg;Un café noir.\r\n"
)
KARPATHY = {
    "images": [
        {
            "filename": "dog.jpg",
            "cocoid": 1,
            "sentences": [{"raw": "A dog runs."}, {"raw": "A brown dog."}],
        },
        {"filename": "café.jpg", "cocoid": 2, "sentences": [{"raw": "Un café noir."}]},
    ]
}
BY_NAME = entries(("photos\\DOG.jpg", "a dog runs"), ("cafe\u0301", "un café noir"))
REJECTED = {"image_id": 2, "caption": "spam", "is_rejected": True}


@pytest.mark.parametrize(
    ("references", "results"),
    [
        (json.dumps(REFERENCES, ensure_ascii=False).encode("cp1252"), RESULTS),
        (REFERENCES, json.dumps(RESULTS, ensure_ascii=False).encode("cp1252")),
        (REFERENCES, BY_NAME),
        (TABLE.encode("utf-16"), BY_NAME),
        (KARPATHY, RESULTS),
        (REFERENCES, {"dog.jpg": "a dog runs", "café.jpg": "un café noir"}),
        (REFERENCES, "My run\n\nimage_id,caption\n1,a dog, runs\n2,un café noir\n".encode()),
        (REFERENCES, "".join(json.dumps(entry) + "\n" for entry in RESULTS).encode()),
        ({**REFERENCES, "annotations": [*REFERENCES["annotations"], REJECTED]}, RESULTS),
    ],
)
def test_both_files_are_read_as_people_save_them(score, references, results):
    expected = json.loads(score(REFERENCES, RESULTS, "--json").stdout)
    assert json.loads(score(references, results, "--json").stdout) == expected


def test_a_tokenizer_can_be_set_and_the_absent_metrics_are_explained(score):
    result = score(
        REFERENCES, entries((1, "adog runs"), (2, "un caféno ir")), "--tokenizer", "characters"
    )
    assert "bleu1        100.00" in result.stdout
    assert "tokenizer: characters" in result.stdout
    assert "METEOR and SPICE are left out" in result.stderr
