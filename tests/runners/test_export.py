"""`captionbench export`, and what `cb.load` makes of its folder with nothing else at hand."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.datasets.demo import write_demo
from captionbench.encoders import loading
from projects import FIRST, NO_JAVA

pytestmark = pytest.mark.xdist_group("export")
hf = pytest.importorskip("transformers", reason="needs the extra `hf`")
SEARCH = {"beam": 2, "length_penalty": 2.0, "block_repeats": 2}
MEMBERS = [{"encoder": FIRST}, {"encoder": "tiny_siglip", "decoder": "attention"}]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder around a run of a timm and a transformers encoder, and its results."""
    folder = tmp_path_factory.mktemp("export")
    write_demo(folder / "photos", {"train": 16, "val": 4, "test": 8})
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = hf.SiglipVisionConfig(**sizes, num_hidden_layers=1, image_size=64, patch_size=16)
    torch.manual_seed(0)
    hf.SiglipVisionModel(config).save_pretrained(folder / "siglip")
    hf.SiglipImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder / "siglip")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv(*next(iter(NO_JAVA.items())))
        results = cb.run(
            "photos",
            [FIRST, "tiny_siglip"],
            ["nic", "attention"],
            out="out",
            extract={"weights": "random", "size": 64, "precision": "fp32"},
            model={"hidden_size": 16},
            train={"epochs": 8, "learning_rate": 0.03},
            score={"metrics": ["bleu4", "cider"], "further_seeds": False},
            caption=SEARCH,
            variants={
                "tiny_siglip": {"encoder": "hf:org/siglip", "extract": {"weights": "siglip"}},
                "together": {"ensemble": MEMBERS, "weights": "equal"},
            },
        )
        yield folder, results


def export(*arguments):
    return CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False)


def scored(folder, result):
    rows = json.loads((folder / "out/data" / result / "captions.json").read_text())
    return {str(folder / "photos/images" / row["image_id"]): row["caption"] for row in rows}


@pytest.fixture(scope="module")
def together(run):
    model = ["--model", "out/data/ensembles/together", "--weights", "siglip"]
    assert export("together", *model, "--data-licence", "CC0 *1.0*").exit_code == 0
    return run[0] / "together"


def test_an_ensemble_gives_its_scored_captions_with_no_project_cache_or_network(
    run, together, tmp_path
):
    expected = scored(run[0], "ensembles/together")
    assert len(set(expected.values())) > 1
    shutil.copytree(together, tmp_path / "moved é")
    nothing = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", "from captionbench.cli import main; main()", "caption"]
    done = subprocess.run(
        [*command, *expected, "--model", "moved é", "--json"],
        cwd=tmp_path,
        env=os.environ | nothing,
        capture_output=True,
        check=True,
    )
    assert {row["image"]: row["caption"] for row in json.loads(done.stdout)} == expected


def test_a_shared_encoder_is_stored_and_built_once(run, together, monkeypatch):
    assert sorted(file.stem for file in together.glob("*coder-*")) == [
        *(f"decoder-{number}" for number in (1, 2, 3)),
        *(f"encoder-{number}" for number in (1, 2)),
    ]
    built, check = [], loading.check_encoder
    monkeypatch.setattr(loading, "check_encoder", lambda name: built.append(name) or check(name))
    cb.load(together)
    cb.load("out/data/ensembles/together", weights="siglip")
    assert built == [FIRST, "hf:org/siglip"] * 2


def test_a_single_model_takes_its_search_and_scores_along(run, tmp_path):
    folder, results = run
    assert export(tmp_path, "--model", f"out/data/run/models/{FIRST}/nic/seed0").exit_code == 0
    captioner, expected = cb.load(tmp_path), scored(folder, f"run/results/{FIRST}/nic/seed0")
    assert vars(captioner.search) == SEARCH
    assert captioner.caption(expected) == list(expected.values())
    row = results.table.set_index(["encoder", "decoder"]).loc[FIRST, "nic"]
    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert f"has {row.cider:.1f} CIDEr (95% interval {row.cider_low:.1f} to" in card
    assert "photos and captions: not recorded." in card
    assert "from the web" not in card
    lines = json.loads((folder / "out/metrics/analysis.json").read_text())["lines"]
    constant = lines["constant"]["cider"]["score"]
    warning = " **This model does no better.**" * bool(row.cider <= constant)
    assert f"one constant caption scores {constant:.1f} CIDEr.{warning}\n" in card
    assert "The sample is small" in card


def test_the_default_is_the_best_model_of_the_run(run, tmp_path, monkeypatch):
    folder, results = run
    (folder / "out/metrics").rename(tmp_path / "aside")  # as a later run would replace it
    results.export(tmp_path / "a")
    (tmp_path / "aside").rename(folder / "out/metrics")
    assert "None were found" not in (tmp_path / "a/README.md").read_text(encoding="utf-8")
    cb.export(tmp_path / "b", "out")
    monkeypatch.chdir(folder / "out")
    assert export(tmp_path / "c").exit_code == 0
    assert len({(tmp_path / name / "captioner.json").read_text() for name in "abc"}) == 1
    photos = folder / "photos/images"
    assert cb.load(tmp_path / "a").caption(photos) == results.best.caption(photos)


def test_the_card_has_the_data_the_licences_and_the_caveats_but_no_path(run, together):
    card = (together / "README.md").read_text(encoding="utf-8")
    assert "photos: 16 photos with 80 captions for training" in card
    assert "on the 8 photos of the test split" in card
    assert r"photos and captions: CC0 \*1.0\*." in card
    assert "`captionbench[hf]`" in card
    assert "may have seen them with their captions" in card
    assert str(run[0]) not in card


def test_whoever_may_read_the_card_may_read_the_weights(together):
    assert len({file.stat().st_mode for file in together.rglob("*") if file.is_file()}) == 1


def test_the_tables_mark_an_encoder_of_web_pairs(run):
    assert "tiny_siglip (web-trained)" in run[1].text
    assert f"{FIRST} (random weights)" in run[1].text
    assert "it may have seen them with their captions" in run[1].text


def test_a_model_that_has_left_its_run_is_exported_without_scores(run, tmp_path):
    shutil.copytree(run[0] / f"out/data/run/models/{FIRST}/nic/seed0", tmp_path / "model")
    assert "No scores" in export(tmp_path / "new", "--model", tmp_path / "model").stderr
    assert "None were found" in (tmp_path / "new/README.md").read_text(encoding="utf-8")


def test_a_failed_export_touches_nothing(run, together, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert "is not an empty folder" in export(tmp_path, "--model", "out").stderr
    assert "does not exist" in export(tmp_path / "new", "--model", "nowhere").stderr
    assert "exported model already" in export(tmp_path / "new", "--model", together).stderr
    assert "cannot be written" in export(tmp_path / "mine.txt/new", "--model", "out").stderr
    assert [file.name for file in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("encoder-1.safetensors", None, "encoder-1.safetensors is missing"),
        ("encoder-2/model.safetensors", b"version https://git-lfs", "has changed or is cut short"),
        ("decoder-2.safetensors", b"", "decoder-2.safetensors has changed"),
        ("captioner.json", None, "Copy all of"),
        ("captioner.json", b'{"format": "captionbench.export", "version": 1}', "is damaged"),
        ("captioner.json", b'{"format": "captionbench.export", "version": 9}', "Upgrade"),
    ],
)
def test_a_damaged_export_is_refused(together, tmp_path, name, content, message):
    file = shutil.copytree(together, tmp_path / "copy") / name
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises(cb.UserError, match=message):
        cb.load(tmp_path / "copy")
