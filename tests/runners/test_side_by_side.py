"""`{encoders: [a, b]}`: several encoders' cached features as those of one."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision import models
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.datasets.demo import write_demo
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import default_values, merged, parse_params
from captionbench.experiment.plan import planned
from captionbench.features.cache import FeatureCache
from captionbench.features.joining import side_by_side
from captionbench.project.readiness import check_readiness
from projects import FIRST, NO_JAVA

pytestmark = pytest.mark.xdist_group("side by side")
SETTINGS = {
    "extract": {"weights": "random", "size": 64, "precision": "fp32"},
    "model": {"hidden_size": 16},
    "train": {"epochs": 8, "learning_rate": 0.03},
    "score": {"metrics": ["cider"], "further_seeds": False},
    "variants": {
        "finer": {"encoder": "squeezenet1_1", "extract": {"weights": "own.safetensors"}},
        "both": {"encoders": [FIRST, "finer"]},
    },
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined")
    write_demo(folder / "photos", {"train": 16, "val": 4, "test": 8})
    torch.manual_seed(0)
    save_file(models.squeezenet1_1().state_dict(), folder / "own.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv(*next(iter(NO_JAVA.items())))
        yield folder, cb.run("photos", "both", ["nic", "attention", "rnn"], out="out", **SETTINGS)


def values_with(**changes):
    grid = {"encoder": "both", "compare": [], "decoders": ["nic"], "data": {"dir": "photos"}}
    return merged(merged(default_values(), SETTINGS | grid), changes)


def test_each_encoder_keeps_its_channels_and_places_on_one_scale():
    torch.manual_seed(0)
    loud, faint = 900 * torch.rand(3, 16, 5), torch.zeros(3, 4, 2)
    faint[:, 1] = 1e-3  # the top right quarter
    parts = [(regions.half(), regions.mean(dim=1).half()) for regions in (loud, faint)]
    regions, pooled = (one.float() for one in side_by_side(parts))
    assert (regions.shape, pooled.shape) == ((3, 16, 7), (3, 7))
    expected = loud / loud.square().mean(dim=(1, 2), keepdim=True).sqrt()
    torch.testing.assert_close(regions[..., :5], expected, atol=3e-3, rtol=0)
    assert regions[0, :, 5].view(4, 4)[[0, 0, 3, 3], [0, 3, 0, 3]].tolist() == [0, 2, 0, 0]
    alone, _ = side_by_side([[part[:1] for part in own] for own in parts])
    assert torch.equal(alone.float(), regions[:1])


def test_the_row_counts_and_names_both_and_neither_is_a_row(run):
    folder, results = run
    cache = FeatureCache(folder / "out/data/run/features/both.h5")
    first, second = cache.record["parts"]
    assert cache.region_shape == (9, 96 + 512)
    assert set(results.table["encoder"]) == {"both"}
    assert set(results.table["encoder_params"]) == {first["parameters"] + second["parameters"]}
    assert results.table["weights"][0].startswith("random + own.safetensors sha256:")
    assert "both (random weights)" in results.text
    assert f"both is {FIRST} and squeezenet1_1 side by side" in results.text.replace("\\", "")


@pytest.mark.parametrize("decoder", ["nic", "attention", "rnn"])  # one for each kind of features
def test_its_export_gives_the_scored_captions_from_photos(run, decoder):
    folder, _ = run
    model = folder / f"out/data/run/models/both/{decoder}/seed0"
    cb.export(folder / decoder, model, weights="own.safetensors")
    rows = json.loads(
        (folder / f"out/data/run/results/both/{decoder}/seed0/captions.json").read_text()
    )
    photos = [folder / "photos/images" / row["image_id"] for row in rows]
    captioner = cb.load(folder / decoder)
    assert captioner.caption(photos) == [row["caption"] for row in rows]
    cache = FeatureCache(folder / "out/data/run/features/both.h5")
    cached = cache.read(captioner.model.decoder.reads, [row["image_id"] for row in rows])
    made = np.stack([found.features for found in captioner.each(photos)])
    np.testing.assert_allclose(made, cached, rtol=5e-3, atol=5e-3)
    card = (folder / decoder / "README.md").read_text()
    assert "64 + 64" in card
    assert "The licence of the weights of squeezenet1" in card


def test_the_best_model_finds_its_weights(run):
    folder, results = run
    photos = folder / "photos/images"
    assert cb.load(cb.export(folder / "best", "out")).caption(photos) == results.best.caption(
        photos
    )


def plan_of(*changes):
    words = ["plan", "out", "--json", "-Sdecoders=[nic]", *(f"-S{one}" for one in changes)]
    return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)


def test_a_plan_extracts_only_what_the_store_lacks(run, monkeypatch):
    monkeypatch.setattr("captionbench.experiment.trials.SECONDS_OF_A_TRIAL", 0.01)
    assert plan_of(f"compare=[{FIRST},finer]", "decoders=[rnn]")[0]["stage"] == "train"
    joined, *later = plan_of(f"variants.both.encoders=[finer,{FIRST}]")
    assert (joined["name"], later[0]["stage"]) == ("both", "train")
    finer, both, *later = plan_of("variants.finer.extract.size=96")
    assert (finer["name"], both["name"], later[0]["stage"]) == ("finer", "both", "train")
    assert both["bytes"] == 28 * 2 * (25 + 1) * (96 + 512) > finer["bytes"]
    assert all(step["seconds"] for step in later)
    layout = Layout(run[0] / "out", run[0] / "out", run[0])
    with planned(values_with(variants={"finer": {"extract": {"size": 96}}}), layout) as plan:
        assert check_readiness(plan).feature_bytes > both["bytes"] + finer["bytes"]


def test_a_new_test_photo_is_the_only_work_even_after_cleaning(run):
    write_demo(run[0] / "one more", {"train": 16, "val": 4, "test": 9})
    assert "Freed" in CliRunner().invoke(app, "clean out").stdout
    steps = [(step["name"], step["why"]) for step in plan_of("data.dir=one more")]
    assert steps[:2] == [(name, "1 of 29 photos are to be extracted") for name in (FIRST, "finer")]
    assert [name for name, _ in steps[2:]] == ["both", "both nic seed 0"]


def test_it_is_ranked_like_any_encoder(run):
    folder, _ = run
    write_demo(folder / "more", {"train": 60, "val": 4, "test": 4})
    settings = {key: SETTINGS[key] for key in ("extract", "variants")}
    ranked = cb.rank("more", ["both", FIRST], out="ranked", **settings).encoders
    assert {row.encoder: row.error for row in ranked} == {"both": None, FIRST: None}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"finer": {"encoder": [FIRST, "resnet18"]}}, "write `encoders`"),
        ({"both": {"extract": {"size": 96}}}, "Make a variant of each"),
        ({"both": {"encoders": [FIRST]}}, "two encoders or more"),
        ({"both": {"encoders": [FIRST, FIRST]}}, "each once"),
        ({"both": {"encoders": FIRST}}, r"variants\.both\.encoders"),
        ({"both": {"encoders": [FIRST, "resnet5"]}}, r"both\.encoders names 'resnet5'.*resnet50"),
        ({"both": {"encoders": [FIRST, "both"]}}, "no single network"),
        ({"finer": {"extract": {"resize": "crop"}}}, r"differ in extract\.resize"),
        ({"finer": {"extract": {"views": "all"}}}, r"differ in extract\.views"),
        ({"finer": {"extract": {"grid": 0}}}, r"^variants\.finer: extract\.grid"),
    ],
)
def test_a_bad_list_is_refused(changes, message):
    with pytest.raises(cb.UserError, match=message):
        parse_params(values_with(variants=changes))


def test_it_is_not_fine_tuned():
    with pytest.raises(cb.UserError, match="both is encoders side by side"):
        parse_params(values_with(finetune={"decoders": ["nic"]}))
