import json

import pytest
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.scoring import tools
from data_folders import write_files

IMAGES = range(120)
REFERENCES = {
    "images": [{"id": n, "file_name": f"{n}.jpg", "patient": n // 10} for n in IMAGES],
    "annotations": [
        {"image_id": n, "caption": f"a c{n % 7} thing{n % 11} {verb} on the p{n % 5}"}
        for n in IMAGES
        for verb in ("sits", "lies")
    ],
}


def results(is_right, images=IMAGES):
    right = {n: REFERENCES["annotations"][2 * n]["caption"] for n in images}
    return [{"image_id": n, "caption": right[n] if is_right(n) else "no idea"} for n in images]


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tools, "available_tools", lambda: tools.Tools(None, None))
    systems = {
        "runs/good/out.json": results(lambda n: n % 4),
        "runs/near/out.json": results(lambda n: n % 4 != 1 and n != 2),
        "runs/*poor*|/out.json": results(lambda n: n % 4 == 1),
    }
    write_files(tmp_path, {"refs.json": REFERENCES, **systems})

    def run(*options, files=systems):
        arguments = ["compare", "refs.json", *files, *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


def test_it_tells_a_real_difference_from_chance(compare):
    found = json.loads(compare("--json").stdout)
    ciders = {name: metrics["cider"] for name, metrics in found["systems"].items()}
    assert [one["worse_than_best"] for one in ciders.values()] == [False, False, True]
    assert all(one["low"] < one["score"] < one["high"] for one in ciders.values())
    alone = CliRunner().invoke(app, ["score", "refs.json", "runs/good/out.json", "--json"])
    for key, figures in found["systems"]["good/out.json"].items():
        assert figures["score"] == pytest.approx(json.loads(alone.stdout)[key])
    assert found["lines"]["human"]["bleu1"]["score"] == pytest.approx(600 / 7)
    assert found["lines"]["constant"]["cider"]["score"] < ciders["good/out.json"]["low"]

    text = compare().stdout
    assert text.startswith(
        "good/out.json has the best CIDEr, but these images cannot tell it from near/out.json."
    )
    good, near, poor = text.split("\n\n")[2].splitlines()[2:5]
    assert ("**" in good, "**" in near, "**" in poor) == (True, True, False)
    assert poor.startswith(r"| \*poor\*\|/out.json")


def test_groups_are_resampled_together(compare):
    result = compare("--group", "patient")
    assert "120 images in 12 groups" in result.stdout
    assert "With only 12 images or groups" in result.stderr
    assert "no column or key 'ward'" in compare("--group", "ward").stderr


def test_only_shared_images_count_and_a_useless_system_gets_a_warning(compare, tmp_path):
    write_files(
        tmp_path,
        {"a.json": results(lambda n: False), "b.json": results(lambda n: False, range(100))},
    )
    result = compare("--json", files=["a.json", "b.json"])
    assert json.loads(result.stdout)["images"] == 100
    assert "b.json has no result for 20 of the 120 images" in result.stderr
    assert "No system beats one constant caption" in result.stderr
    assert "a.json is given twice" in compare(files=["a.json", "./a.json"]).stderr
    write_files(tmp_path, {"a.json": results(bool, range(99, 120))})
    assert "1 image(s) in common" in compare(files=["a.json", "b.json"]).stderr


def test_with_one_run_each_the_verdict_is_about_those_models(compare):
    text = compare(files=["runs/good/out.json", "runs/*poor*|/out.json"]).stdout
    assert text.startswith("good/out.json has the best CIDEr, by more than chance explains.")
    assert "the verdict is about these two trained models" in text


def test_seeds_are_given_as_a_list_or_a_folder_and_their_luck_counts(compare, tmp_path):
    def right_in(tenths):
        return results(lambda n: n % 10 < tenths)

    files = {f"a/seed{n}/captions.json": right_in(own) for n, own in enumerate((9, 5, 6))}
    write_files(tmp_path, files | {f"b{n}.json": right_in(own) for n, own in enumerate((4, 7, 5))})
    found = json.loads(compare("--json", files=["a", "theirs=b0.json,b1.json,b2.json"]).stdout)
    assert found["seeds"] == {"a": 3, "theirs": 3}
    assert (found["verdict"]["pick"], found["verdict"]["level"]) == ("a", ["theirs"])
    assert found["verdict"]["needs"]["seeds"] > 10
    assert "by more than chance" in compare(files=["a/seed0", "b0.json"]).stdout
    runs = {"a": list(files.values()), "theirs": [tmp_path / f"b{n}.json" for n in range(3)]}
    assert cb.compare(REFERENCES, runs)["verdict"] == found["verdict"]
    assert "runs holds no seed*/captions.json" in compare(files=["a", "runs"]).stderr
