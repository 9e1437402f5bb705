import json
import re
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import ANY

import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import captionbench
from builders import extract_features
from captionbench import CaptionSettings, FeatureCache, UserError, load_model, write_demo
from captionbench.captioning.ensemble import Ensemble
from captionbench.captioning.listing import write_listing
from captionbench.captioning.own_encoder import save_tuned
from captionbench.cli import app
from captionbench.datasets.table import read_dataset
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.decoders.settings import ModelSettings
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.scoring.results import CellResult, write_result
from captionbench.training.loop import TrainingData, train_decoder
from captionbench.training.settings import TrainSettings
from data_folders import write_files

# One process makes their slow fixtures.
pytestmark = pytest.mark.xdist_group("caption")

EXTRACT = ExtractSettings("random", "crop", 96, grid=2, precision="fp32")
DECODERS = ("nic", "attention", "cnnl_rnn")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with photos, weights and a model of each kind; and their captions from the cache."""
    root = tmp_path_factory.mktemp("trained")
    write_demo(root, {"train": 8, "val": 2, "test": 2})
    weights = load_encoder("test_resnet", EXTRACT).backbone.save(root / "my weights")
    dataset, settings = read_dataset(root), replace(EXTRACT, weights=str(weights))
    extract_features("test_resnet", root, dataset.images, root / "features.h5", settings)
    train = {image: texts[:1] for image, texts in dataset.captions["train"].items()}
    cache, words = (
        FeatureCache(root / "features.h5"),
        build_vocabulary(t for (t,) in train.values()),
    )
    data, expected = TrainingData(cache, words, train, train), {}
    for name in DECODERS:
        sizes = ModelSettings(24, 0, 0, window=3, kernels=(2,))
        model, _ = train_decoder(name, data, sizes, TrainSettings(20, 4, 0.03, precision="fp32"))
        model.save(root / f"{name}.safetensors")
        expected[name] = model.caption(model.read_features(cache, cache.image_ids))
    return root, expected


@pytest.fixture
def caption(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained[0] / "images", "photos")

    def run(*arguments, model=trained[0] / "attention.safetensors"):
        options = ["--model", str(model)] if model else []
        return CliRunner().invoke(app, ["caption", *arguments, *options], catch_exceptions=False)

    return run


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", DECODERS)
def test_a_photo_gets_the_caption_that_its_cached_features_get(trained, name, device):
    root, expected = trained
    captioner = captionbench.load(root / f"{name}.safetensors", device=device)
    photos = sorted((root / "images").iterdir())
    assert len(set(expected[name])) > 2
    assert captioner.caption(photos) == expected[name]
    assert captioner.caption(str(photos[3])) == expected[name][3:4]
    with pytest.raises(UserError, match=r"gone\.jpg cannot be read"):
        captioner.caption([photos[0], root / "gone.jpg"])


def test_an_unreadable_file_does_not_stop_the_rest(trained, caption):
    Path("photos/test_0001.jpg").write_text("not a photo")
    result = caption("photos", "--json")
    assert result.exit_code == 1
    assert "test_0001.jpg cannot be read" in result.stderr
    found, (first, _, *rest) = json.loads(result.stdout), trained[1]["attention"]
    assert found[0] == {
        "image": str(Path("photos/test_0000.jpg")),
        "caption": first,
        "confidence": ANY,
    }
    assert [row["caption"] for row in found[1:]] == rest


def test_coco_results_have_names_or_a_listings_ids(trained, caption):
    first = trained[1]["attention"][0]
    result = caption("photos/test_0000.jpg", "--coco", "out.json")
    assert (result.exit_code, result.stdout) == (0, f"{Path('photos/test_0000.jpg')}\t{first}\n")
    assert json.loads(Path("out.json").read_text()) == [
        {"image_id": "test_0000.jpg", "caption": first, "confidence": ANY}
    ]
    write_files(Path(), {"info.json": {"images": [{"id": 42, "file_name": "a/TEST_0000.jpg"}]}})
    caption("photos/test_0000.jpg", "--coco", "out.json", "--ids", "info.json")
    assert json.loads(Path("out.json").read_text()) == [
        {"image_id": 42, "caption": first, "confidence": ANY}
    ]
    assert (
        "no single id for test_0001.jpg"
        in caption("photos", "--coco", "out.json", "--ids", "info.json").stderr
    )
    assert "an input" in caption("photos", "--coco", "info.json", "--ids", "info.json").stderr


@pytest.mark.renders_plots
def test_attention_has_a_map_for_each_word(trained, caption):
    captioner = captionbench.load(trained[0] / "attention.safetensors")
    (found,) = captioner.each(["photos/train_0000.jpg"])
    words, maps = zip(*captioner.attention(found), strict=True)
    assert f"{' '.join(words).capitalize()}." == found.caption
    torch.testing.assert_close(torch.stack(maps).sum(dim=1), torch.ones(len(words)))
    caption("photos/train_0000.jpg", "--attention", "maps")
    assert Image.open("maps/train_0000.jpg.png").width == 190 * min(6, 1 + len(words))
    refused = caption("photos", "--attention", "maps", model=trained[0] / "nic.safetensors")
    assert "needs a decoder that attends, and this is nic" in refused.stderr


def test_a_copied_model_takes_only_the_weights_that_it_was_trained_on(trained, caption):
    root, expected = trained
    copy = shutil.copy(root / "nic.safetensors", "copy.safetensors")
    assert (
        "needs the encoder's weights, my weights.safetensors"
        in caption("photos", model=copy).stderr
    )
    shutil.copy(root / "my weights.safetensors", "renamed.safetensors")
    result = caption("photos/test_0000.jpg", "--weights", "renamed.safetensors", model=copy)
    assert result.stdout.endswith(f"\t{expected['nic'][0]}\n")
    other = load_encoder("test_resnet", replace(EXTRACT, size=64)).backbone.save(Path("other"))
    assert "was trained on" in caption("photos", "--weights", str(other), model=copy).stderr


def test_without_a_network_the_advice_is_of_this_commands_options(trained, caption, monkeypatch):
    def unreachable(*_arguments, **_options):
        raise ConnectionError("no route")

    root, expected = trained
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    model = load_model(root / "nic.safetensors")
    record = {**model.feature_record, "weights": "test_resnet.r160_in1k"}
    replace(model, feature_record=record).save(copy := Path("copy.safetensors"))
    Path("weights").mkdir()
    for options in ([], ["--weights", "weights"]):
        advice = caption("photos", *options, model=copy).stderr
        assert not re.search(r"-S |extract\.weights", advice)
    file, option = re.search(r"save it as (\S+)\. .* with (--weights \S+)", advice).groups()
    shutil.copy(root / "my weights.safetensors", file)
    result = caption("photos/test_0000.jpg", *option.split(), model=copy)
    assert result.stdout.endswith(f"\t{expected['nic'][0]}\n")


def test_a_fine_tuned_models_folder_brings_its_encoder(trained, caption):
    root, expected = trained
    save_tuned(
        Path("tuned"), load_model(root / "nic.safetensors"), load_encoder("test_resnet", EXTRACT)
    )
    assert [
        row["caption"] for row in json.loads(caption("photos", "--json", model="tuned").stdout)
    ] == expected["nic"]


def test_without_a_model_or_photos_it_says_what_to_give(caption):
    assert "name a model or a run's folder with --model" in caption("photos", model=None).stderr
    assert "does not exist" in caption("photos", model="gone").stderr
    Path("empty").mkdir()
    assert "empty holds no images" in caption("empty").stderr
    Path("empty/model.safetensors").touch()
    assert "Put --model before each model" in caption("photos", "empty").stderr
    assert "give --share once for each" in caption("photos", "--weights", "3,1").stderr


def test_an_ensemble_searches_as_it_was_scored_unless_options_say_otherwise(trained, caption):
    root, expected = trained
    model, scored = load_model(root / "nic.safetensors"), CaptionSettings(1, 0.5, 1)
    cache = FeatureCache(root / "features.h5")
    as_scored = model.caption(model.read_features(cache, cache.image_ids), scored)
    assert as_scored != expected["nic"]
    write_listing(Path("both/ensemble.json").absolute(), {root / "nic.safetensors": 1.0})
    write_result(Path("both/result.json"), CellResult({}, 0, "val", {}, {}, {}, asdict(scored), {}))

    def captions(*options, model):
        result = caption("photos", "--json", *options, model=model)
        return [row["caption"] for row in json.loads(result.stdout)]

    assert captions(model="both") == as_scored
    assert captionbench.load("both/ensemble.json").search == scored
    defaults = "--beam=3", "--length-penalty=1", "--block-repeats=0"
    assert captions(*defaults, model="both") == expected["nic"]
    options = "--beam=1", "--length-penalty=0.5", "--block-repeats=1"
    assert captions(*options, model=root / "nic.safetensors") == as_scored


def test_several_models_write_together_by_their_shares(trained, caption):
    root, expected = trained
    files = [root / f"{name}.safetensors" for name in DECODERS]
    models, cache = list(map(load_model, files)), FeatureCache(root / "features.h5")
    features = [model.read_features(cache, cache.image_ids) for model in models]
    together = [one.text for one in Ensemble(models, [2, 1, 2]).write(features)]
    assert together not in expected.values()
    options = [f"--model={file}" for file in files]
    result = caption(
        "photos", "--json", *options, "--share=2", "--share=1", "--share=2", model=None
    )
    assert [row["caption"] for row in json.loads(result.stdout)] == together
    assert "1 weights for 3 members" in caption("photos", *options, "--share=1", model=None).stderr


def test_an_ensemble_refuses_a_model_that_has_changed_or_has_other_words(trained, caption):
    model = load_model(trained[0] / "nic.safetensors")
    shutil.copy(trained[0] / "my weights.safetensors", ".")
    model.save(Path("a"))
    write_listing(Path("both/ensemble.json"), {Path("a"): 1.0})
    replace(model, vocabulary=replace(model.vocabulary, max_words=3)).save(Path("a"))
    assert "a, which has changed" in caption("photos", model="both").stderr
    assert "has another vocabulary than a" in caption("photos", "--model", "a").stderr
