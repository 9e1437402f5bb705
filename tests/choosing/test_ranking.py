"""`cb.rank` and its command, on squares whose captions name the colours of their two halves."""

import json
import re
import shlex
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import captionbench as cb
from captionbench.choosing import race
from captionbench.cli import app
from captionbench.core import deadline
from captionbench.reporting.ranking import read_ranking
from projects import without_java_in, work

pytestmark = [pytest.mark.xdist_group("ranking"), pytest.mark.renders_plots]
COLOURS = {"red": (250, 0, 0), "green": (0, 250, 0), "blue": (0, 0, 250), "white": (250,) * 3}
CHINESE = dict(zip(COLOURS, "红绿蓝白", strict=True))
TRAIN, PHOTOS = 200, 212
PLUGIN = """
import torch
import captionbench as cb

class Sees(torch.nn.Module):
    def __init__(self, halves, shift):
        super().__init__()
        self.halves, self.shift = torch.nn.Parameter(torch.tensor(halves)), shift

    def forward(self, images):
        halves = torch.nn.functional.adaptive_avg_pool2d(images, (1, 2)) * self.halves
        noise = 1e4 * images[:, 0, 0, :2] % 1
        return torch.cat([halves.flatten(1), noise], dim=1).roll(self.shift, 1)

SEEN = {"both": [1.0, 1.0], "again": [1.0, 1.0], "left": [1.0, 0.0], "neither": [0.0, 0.0]}
for shift, (name, halves) in enumerate(SEEN.items()):
    cb.register_encoder(name)(lambda own=(halves, shift): (Sees(*own), cb.Preprocessing(32)))

@cb.register_encoder("broken")
def broken():
    raise KeyError("<b>no such file</b>")
"""
OPTIONS = {"plugins": "seeing.py", "extract": {"precision": "fp32"}}
TINY = {
    "model": {"hidden_size": 8},
    "train": {"epochs": 1},
    "score": {"spice": "none", "further_seeds": False},
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder, random, rows = tmp_path_factory.mktemp("ranking"), np.random.default_rng(0), []
    (folder / "photos").mkdir()
    for number in range(PHOTOS):
        left, right = random.choice(list(COLOURS), 2)
        pixels = np.repeat([[COLOURS[left], COLOURS[right]]], 16, axis=1).repeat(32, axis=0)
        noisy = (pixels + random.integers(0, 6, pixels.shape)).astype(np.uint8)
        Image.fromarray(noisy).save(folder / f"photos/{number}.png")
        split = "train" if number < TRAIN else ("val", "test")[number % 2]
        rows.append((f"{number}.png", f"a {left}ish side and a {right} one", split, left, right))
    table = pd.DataFrame(rows, columns=["image", "caption", "split", "left", "right"])
    table.iloc[:, :3].to_csv(folder / "photos/captions.csv", index=False)
    (folder / "seeing.py").write_text(PLUGIN)
    with without_java_in(folder):
        yield table


@pytest.fixture(scope="module")
def ranking(rows):
    names = ["neither", "broken", "left", "resnet5O", "both", "again"]
    return cb.rank("photos", names, "out", top=2, **OPTIONS, **TINY)


def of_frame(frame, names=("left", "both"), **options):
    settings = {"data": {"dir": "photos", **options.pop("data", {})}, **OPTIONS, "photos": 60}
    table = cb.rank(frame, names, "frames", **settings | options).table
    return table.set_index("encoder")


def test_encoders_come_in_the_order_of_what_they_see_with_their_ties(ranking):
    table = ranking.table.set_index("encoder")
    assert list(table.index[2:4]) == ["left", "neither"]
    assert sorted(ranking.top) == ["again", "both"]
    assert [row.places for row in ranking.scored] == ["1–2", "1–2", "3", "4"]
    assert table["tied_with"]["both"] == ["again"]
    assert table["low"]["both"] > table["high"]["left"] > table["low"]["left"] > 20
    assert table["low"]["neither"] < 0 < table["high"]["neither"] + 1
    assert table["parameters"]["both"] == 2
    first = ranking.encoders[0]
    assert first.on_frontier
    assert first.extraction_seconds == pytest.approx(PHOTOS / first.photos_per_second, abs=0.01)


def test_those_clearly_behind_get_fewer_photos(ranking):
    assert [row.photos for row in ranking.scored] == [TRAIN, TRAIN, 150, 150]
    assert "was dropped early" in ranking.text


def test_a_failure_is_a_line_and_all_is_saved(ranking):
    errors = {row.encoder: row.error for row in ranking.encoders[4:]}
    assert "no such file" in errors["broken"]
    assert "Did you mean 'resnet50'?" in errors["resnet5O"]
    assert "<b>" not in ranking.text.replace("\\<", "")
    assert (ranking.folder / "ranking.md").read_text(encoding="utf-8") == ranking.text
    assert read_ranking(ranking.folder).table.equals(pd.DataFrame(json.loads(as_json(ranking))))
    assert Image.open(ranking.plot).width > 500
    with pytest.raises(cb.UserError, match=r"No encoder could be ranked\.\n- broken: "):
        cb.rank("photos", "broken", "none", **OPTIONS)


def as_json(ranking):
    return json.dumps(ranking.stored()["encoders"])


def test_the_command_trains_the_top_on_the_samples_features_and_the_page_has_both(ranking):
    result = CliRunner().invoke(app, shlex.split(ranking.command)[1:])
    assert result.exit_code == 0, result.output
    extracted, trained = work(result.output.replace("\r", "\n"))
    assert extracted == 2 * (PHOTOS - TRAIN)
    assert {line.split()[1] for line in trained} == {"both", "again"}
    page = (ranking.folder / "report.html").read_text(encoding="utf-8")
    section = re.search(r'<section id="ranking">.*?</section>', page, re.DOTALL)[0]
    assert "Trained with attention, " in section
    assert "&lt;b&gt;no such file" in section
    other = cb.run("photos", "both", "nic", out="out", data={"limit": 20}, **OPTIONS, **TINY)
    assert 'id="ranking"' not in other.report.read_text(encoding="utf-8")


def test_a_seed_gives_the_same_ranking_again_and_extracts_nothing(rows, capsys):
    command = ["rank", "photos", "--encoder", "left", "--encoder", "both", "--plugin", "seeing.py"]
    command += ["--photos", "50", "--json"]
    first, again, other = (CliRunner().invoke(app, [*command, "--seed", s]) for s in "001")
    assert "To download: nothing." in first.stderr
    assert [work(one.stderr.replace("\r", "\n"))[0] for one in (first, again)] == [100, 0]
    assert first.stdout == again.stdout
    scores = [json.loads(one.stdout)["encoders"][0]["score"] for one in (first, other)]
    assert scores[0] != scores[1]


def test_it_sees_no_held_out_caption_and_reads_any_script(rows):
    plain = rows.iloc[:, :3]
    secret = plain.assign(caption=plain["caption"].where(plain["split"] == "train", "no words"))
    assert of_frame(secret)["score"].equals(of_frame(plain)["score"])
    chinese = plain.assign(caption=rows["left"].map(CHINESE) + "色的左边和右边")
    assert of_frame(chinese, ["neither", "left"])["low"]["left"] > 80


def test_plan_tells_what_the_shortlist_would_take(rows):
    found = cb.rank("photos", ["left", "both"], "planned", photos=20, top=1, **OPTIONS, **TINY)
    assert found.ended == "It stopped at its limit of 20 photos; the data has more."
    plan = CliRunner().invoke(app, ["plan", "planned", "--json", "-S", "decoders=[nic]"])
    steps = json.loads(plan.stdout)
    assert {step["name"].split()[0] for step in steps} == set(found.top)
    assert steps[0]["why"].startswith(f"{PHOTOS - 20} of {PHOTOS} photos")


def test_a_twin_takes_no_place_and_a_tie_at_the_shortlists_end_is_told(rows):
    twin = {"variants": {"twin": {"encoder": "both"}}, "photos": 40, "top": 1}
    found = cb.rank("photos", ["both", "twin", "again"], "twins", **twin, **OPTIONS)
    assert found.encoders[2].error == "It gives the same features as both."
    assert re.search("ends in a tie: (both with again|again with both)", found.text)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("photos --encoder left --encoder papers", 0, "papers: Did you mean the list 'paper'?"),
        ("photos --encoder modren", 1, "Did you mean the list 'modern'?"),
        ("nowhere --encoder left", 1, "nowhere does not exist"),
        ("photos --json", 1, "Give one of the two"),
    ],
)
def test_a_dry_run_tells_of_faults_and_writes_nothing(rows, words, status, said):
    command = f"rank {words} --plugin seeing.py --dry-run --out dry"
    result = CliRunner().invoke(app, command.split())
    assert (result.exit_code, said in result.output) == (status, True), result.output
    assert not Path("dry").exists()


def test_a_group_gives_one_photo(rows):
    grouped = rows.iloc[:, :3].assign(patient=[n // 5 if n < TRAIN else n for n in rows.index])
    assert set(of_frame(grouped, data={"group": "patient"})["photos"]) == {TRAIN // 5}
    with pytest.raises(cb.UserError, match=r"needs 12 training photos .* there are 8"):
        of_frame(rows.iloc[TRAIN - 8 :, :3])


def test_the_time_limit_ends_the_rounds_and_names_who_had_no_turn(rows, monkeypatch):
    table = of_frame(rows.iloc[:, :3], minutes=0)
    assert list(table["photos"]) == [32, 0]
    assert "time ran out before its turn" in table["error"]["both"]
    ticks = count(step=10)
    for module in (race, deadline):
        monkeypatch.setattr(module, "monotonic", lambda: next(ticks))
    found = cb.rank("photos", ["both", "again"], "timed", minutes=1.5, **OPTIONS)
    assert [row.photos for row in found.encoders] == [32, 32]
    assert found.ended.startswith("The time ran out")
