import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.scoring import tools
from captionbench.scoring.options import Options

EXAMPLE = Path(__file__).parents[2] / "examples" / "metric.py"
COLOURS = dict(enumerate(["red", "green", "blue", "yellow"] * 5))
REFERENCES = {n: [f"A {colour} wall.", f"The wall is {colour}."] for n, colour in COLOURS.items()}
RIGHT = {n: f"a {colour} wall" for n, colour in COLOURS.items()}
ALL_RED = dict.fromkeys(COLOURS, "a red wall")
COCO = {
    "images": [{"id": n, "file_name": f"wall{n}.png", "house": n // 2} for n in COLOURS],
    "annotations": [{"image_id": n, "caption": t} for n in COLOURS for t in REFERENCES[n]],
}


def listed(captions):
    return [{"image_id": image, "caption": text} for image, text in captions.items()]


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tools, "available_tools", lambda: tools.Tools(None, None))
    for name, content in {"refs": COCO, "right": listed(RIGHT), "red": listed(ALL_RED)}.items():
        Path(f"{name}.json").write_text(json.dumps(content))
    Path("photos/walls").mkdir(parents=True)
    for n, colour in COLOURS.items():
        Image.new("RGB", (8, 8), colour).save(f"photos/walls/wall{n}.png")


def test_each_images_scores_come_back_when_asked_for():
    before = sorted(Path().iterdir())
    scores = cb.score(REFERENCES, ALL_RED, per_image=True)
    each = json.loads(json.dumps(scores.pop("per_image")))
    assert scores == cb.score(REFERENCES, ALL_RED, per_image=False) == cb.score(REFERENCES, ALL_RED)
    assert list(each) == list(map(str, COLOURS))
    assert each["0"]["rouge_l"] == 100 > each["1"]["rouge_l"]
    assert np.mean([own["cider"] for own in each.values()]) == pytest.approx(scores["cider"])
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("name", [*Options.__annotations__, "per_image", "group"])
def test_an_option_of_the_wrong_type_is_named_and_none_is_its_default(name):
    call, given = (cb.compare, {"a": ALL_RED}) if name == "group" else (cb.score, ALL_RED)
    for wrong in (1.5, b"x", [None], [[]], *([] if name == "per_image" else [True, False])):
        with pytest.raises(cb.UserError, match=f"^{name} cannot be"):
            call(REFERENCES, given, **{name: wrong})
    assert call(REFERENCES, given, **{name: None})["signature"]["tokenizer"] == "regex"


@pytest.mark.parametrize("path", ["a\0.py", Path("a\0.py"), "\ud800.py"], ids=ascii)
@pytest.mark.parametrize("name", ["references", "candidates", "per_image", "plugins", "photos"])
def test_a_path_that_no_file_can_have_is_refused(name, path):
    with pytest.raises(cb.UserError, match=r"\.py' is no path"):
        cb.score(**{"references": REFERENCES, "candidates": ALL_RED, name: path})
    with pytest.raises(cb.UserError, match=r"\.py' is no path"):
        cb.compare(REFERENCES, {"a": path})


def test_metrics_may_be_any_iterable_and_a_column_a_number():
    Path("refs.csv").write_text("a,b,c\n" + "".join(f"{n}.jpg,no,{RIGHT[n]}\n" for n in COLOURS))
    candidates = {f"{n}.jpg": text for n, text in RIGHT.items()}
    for metrics in (iter(["rouge_l"]), np.array(["rouge_l", "cider"])):
        scores = cb.score("refs.csv", candidates, metrics=metrics, image_column=1, caption_column=3)
        assert scores["rouge_l"] == 100


@pytest.mark.parametrize(
    ("references", "candidates"),
    [
        ("refs.json", Path("red.json")),
        (REFERENCES, ALL_RED),
        (COCO, listed(ALL_RED)),
        (COCO["annotations"], {str(n): [text] for n, text in ALL_RED.items()}),
        ({np.int64(n): tuple(texts) for n, texts in REFERENCES.items()}, "red.json"),
        (COCO, {f"wall{n}.png": text for n, text in ALL_RED.items()}),
    ],
)
def test_score_returns_what_the_command_prints(references, candidates):
    printed = json.loads(command("score", "refs.json", "red.json", "--json"))
    assert cb.score(references, candidates) == printed
    assert printed["bleu1"] == pytest.approx(100 * (1 / 4 + 3 / 4 * 2 / 3))


def test_score_takes_one_reference_an_image_and_writes_each_images_scores():
    Path("each.csv").write_text("earlier scores")
    with pytest.raises(cb.UserError, match="overwrite=True"):
        cb.score(RIGHT, RIGHT, per_image="each.csv")
    scores = cb.score(RIGHT, RIGHT, per_image="each.csv", overwrite=True, tokenizer="words")
    assert scores["rouge_l"] == 100
    assert Path("each.csv").read_text().splitlines()[20].startswith("19,100.0,")


def test_compare_returns_what_the_command_prints():
    printed = command(
        "compare", "refs.json", "right.json", "red.json", "--json", "--group", "house"
    )
    found = cb.compare(COCO, {"right.json": RIGHT, "red.json": "red.json"}, group="house")
    assert (found, found["units"]) == (json.loads(printed), 10)


@pytest.mark.parametrize(
    ("references", "candidates", "message"),
    [
        (None, RIGHT, "There are no references"),
        (3, RIGHT, "references is of the type int"),
        ({}, RIGHT, "references is empty"),
        (listed(RIGHT), COCO, "swapped"),
        (RIGHT, REFERENCES, "candidates: more than one result.*swapped"),
        ({1: ["a", None]}, {1: "a"}, r"references: .*\(image 1\) has the caption null"),
        (REFERENCES, {1: float("nan")}, r"candidates: .*\(image 1\) has the caption nan"),
        (REFERENCES, {(1, 2): "a"}, "Use a string or an integer"),
        (REFERENCES, {1: "a", "1": "b"}, "more than one result for these images: 1"),
        (REFERENCES, {1: "a", 99: "b"}, "no reference in references for 1 of 2 results: 99"),
        (REFERENCES, [{"id": 1, "caption": "a"}], 'result 1 has no "image_id"'),
        (REFERENCES, "none.json", "none.json cannot be read"),
    ],
)
def test_what_is_in_memory_is_checked_as_files_are(references, candidates, message):
    with pytest.raises(cb.UserError, match=message):
        cb.score(references, candidates)


@pytest.mark.parametrize(
    ("systems", "options", "message"),
    [
        ([RIGHT], {}, "no named systems"),
        ({"a": {1: 5}}, {}, r"systems\['a'\]: "),
        ({"a": RIGHT}, {"plugin": EXAMPLE}, "no option 'plugin'. Did you mean 'plugins'"),
        ({"a": RIGHT}, {"group": "street"}, "no column or key 'street'"),
        ({"a": RIGHT}, {"plugins": EXAMPLE, "photos": "none"}, "none is no folder"),
        ({"a": RIGHT}, {"plugins": EXAMPLE, "photos": "photos"}, "no photo for 20 of the 20"),
    ],
)
def test_bad_options_are_explained(systems, options, message):
    with pytest.raises(cb.UserError, match=message):
        cb.compare(REFERENCES, systems, **options)


def test_the_example_metric_sees_the_photos_and_is_gone_afterwards(capsys):
    assert cb.score(COCO, ALL_RED, plugins=[EXAMPLE], photos="photos")["wrong_colour"] == 75
    assert "wrong_colour" not in cb.score(COCO, ALL_RED, photos="photos")
    assert "No metric asks for the photos" in capsys.readouterr().err
    options = ["--plugin", EXAMPLE, "--photos", "photos"]
    assert "wrong_colour   75.00" in command("score", "refs.json", "red.json", *options)


def test_the_lowest_is_best_where_lower_is_better():
    arguments = ["refs.json", "red.json", "right.json", "--plugin", EXAMPLE, "--photos", "photos"]
    found = json.loads(command("compare", *arguments, "--json"))
    red, right = (own["wrong_colour"] for own in found["systems"].values())
    assert (red["score"], red["worse_than_best"], right["score"], right["p"]) == (75, True, 0, 1)
    assert found["lines"]["constant"]["wrong_colour"]["score"] == 75
    text = command("compare", *arguments)
    last = [row.split("|")[-2].strip() for row in text.split("\n\n")[2].splitlines()]
    assert (last[0], last[2], last[3][:6]) == ("Wrong colour ↓", "**0.0 ±0.0**", "75.0 ±")
    assert "Under ↓, lower is better." in text


def test_neither_imports_torch():
    source = """
import sys, captionbench as cb
cb.score("refs.json", "red.json", spice="none", tokenizer="characters")
cb.compare("refs.json", {"a": "red.json"}, spice="none", tokenizer="characters")
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", source], check=True)
