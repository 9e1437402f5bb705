import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from builders import make_decoder, make_recipe, make_training_data
from captionbench import UserError
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.datasets.words import split_words
from captionbench.decoders.packing import pack_captions
from captionbench.decoders.registry import FROM_SCRATCH, decoder_facts
from captionbench.decoders.settings import ModelSettings
from captionbench.decoders.transformer import Transformer
from captionbench.scoring.cider import CiderD
from captionbench.training import epochs
from captionbench.training.batching import Examples
from captionbench.training.checkpoints import History
from captionbench.training.curves import Epoch
from captionbench.training.loop import train_decoder
from captionbench.training.objective import some_regions
from captionbench.training.recipe import DataSizes, choose_setup, validation_photos
from captionbench.training.settings import TrainSettings

SMALL = ModelSettings(hidden_size=24, feature_dropout=0)
QUICK = TrainSettings(epochs=3, learning_rate=0.02, precision="fp32")
ON_CPU = RuntimeSettings("cpu")
GPU = pytest.mark.gpu


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_training_data(tmp_path_factory.mktemp("data") / "features.h5")


@pytest.mark.parametrize("name", FROM_SCRATCH)
@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "fp32"),
        ("cpu", "bf16"),
        pytest.param("cuda", "auto", marks=GPU),
        pytest.param("cuda", "fp16", marks=GPU),
    ],
)
def test_a_decoder_learns_to_describe_unseen_images(data, name, device, precision):
    # A simple RNN that sees the image only once is slow to carry it as far as the third word.
    settings = replace(QUICK, epochs=30 if name == "rnn" else 14, precision=precision)
    model, _ = train_decoder(name, data, SMALL, settings, runtime=RuntimeSettings(device))
    found = model.caption(model.read_features(data.cache, list(data.val)))
    assert [text.split()[:4] for text in found] == [t[1].split() for t in data.val.values()]


def test_the_seed_decides_the_result(data):
    first, again, other = (
        train_decoder("attention", data, SMALL, QUICK, seed, ON_CPU) for seed in (1, 1, 2)
    )
    assert first[1] == again[1] != other[1]
    weights = [run[0].decoder.state_dict() for run in (first, again)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["nic", "attention", "cnnl_rnn"])
def test_streamed_features_train_the_very_same_model(data, name):
    held, streamed = (
        train_decoder(name, data, SMALL, QUICK, 1, RuntimeSettings("cpu", memory_gb=budget))
        for budget in (1, 0)
    )
    assert held[1] == streamed[1]
    weights = [run[0].decoder.state_dict() for run in (held, streamed)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@GPU
def test_features_too_large_for_the_gpu_reach_it_batch_by_batch(data, monkeypatch):
    decoder = make_decoder("attention")

    def batches(memory_gb):
        train, _ = data.examples(decoder, RuntimeSettings("cuda", memory_gb=memory_gb))
        return [features for _, features in train.batches(5, np.random.default_rng(0))]

    on_the_gpu = batches(0)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
    for memory_gb in (0, 1):
        torch.testing.assert_close(batches(memory_gb), on_the_gpu, rtol=0, atol=0)


def test_it_stops_early_and_returns_the_best_epoch(data, monkeypatch):
    scores = iter([10.0, 30.0, 20.0, 25.0, 99.0])

    class Scripted(CiderD):
        def by_image(self, candidates):
            return np.full(2, next(scores) / 100)

    monkeypatch.setattr(epochs, "CiderD", Scripted)
    model, curve = train_decoder(
        "nic", data, SMALL, replace(QUICK, epochs=9, patience=2), 0, ON_CPU
    )
    assert [epoch.val_cider for epoch in curve] == [10, 30, 20, 25]
    assert model.training_record["best"]["epoch"] == 2
    features = model.read_features(data.cache, list(data.val))
    val = Examples(features, data.val, data.vocabulary, torch.device("cpu"))
    loss = epochs._validation_loss(model.decoder, val, make_recipe(36, 72), "fp32")
    assert loss == curve[1].val_loss != curve[-1].val_loss


@pytest.mark.parametrize(("photos", "kept"), [(42, [1, 2, 3, 5]), (600, [1, 2])])
def test_on_few_photos_a_later_epoch_is_kept_unless_it_is_clearly_worse(photos, kept):
    noise, history, found = np.resize([-0.6, 0.6], photos), History(), []
    # On 42 photos, a standard error of the difference from the second epoch is 9.4 points.
    for number, mean in enumerate([0.7, 1.0, 0.93, 0.86, 0.99], 1):
        history.curve.append(Epoch(number, number, 1, 1, 100 * mean))
        by_image = mean + noise * (number == 2)
        found += [number] * epochs._is_to_keep(history, make_recipe(36, 72), by_image)
    assert found == kept


def test_it_can_stop_on_the_validation_loss(data, monkeypatch):
    losses = iter([3.0, 2.0, 2.5, 1.0])
    monkeypatch.setattr(epochs, "_validation_loss", lambda *_: next(losses))
    settings = replace(QUICK, epochs=9, patience=1, stop_on="loss")
    model, curve = train_decoder("nic", data, SMALL, settings)
    record = model.training_record
    assert (len(curve), record["best"]["epoch"], record["val_loss_still_falling"]) == (3, 2, False)


@given(st.integers(1, 30), st.floats(0.01, 0.99))
def test_region_dropout_keeps_distinct_regions_of_each_image_itself(regions, dropout):
    features = torch.arange(3 * regions).view(3, regions, 1)
    kept = some_regions(features, dropout)[..., 0]
    assert kept.shape[1] == max(1, round(regions * (1 - dropout)))
    assert (kept // regions == torch.arange(3)[:, None]).all()
    assert len(kept.unique()) == kept.numel()


def test_region_dropout_thins_training_alone(data, monkeypatch):
    seen, remember = set(), Transformer.remember

    def watched(decoder, features):
        seen.add((decoder.training, features.shape[1]))
        return remember(decoder, features)

    monkeypatch.setattr(Transformer, "remember", watched)
    train_decoder("transformer", data, SMALL, replace(QUICK, epochs=1, region_dropout=0.5))
    regions = data.cache.region_shape[0]
    assert seen == {(True, round(regions / 2)), (False, regions)}


def test_a_loss_that_is_not_finite_ends_in_a_message(data, monkeypatch, capsys):
    losses = iter([2.0, float("nan"), float("inf")])
    monkeypatch.setattr(epochs, "_validation_loss", lambda *_: next(losses))
    _, curve = train_decoder("nic", data, SMALL, QUICK)
    assert len(curve) == 1
    assert "The checkpoint of epoch 1 is kept" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"not finite in epoch 1\. Lower train\.learning_rate"):
        train_decoder("nic", data, SMALL, QUICK)


@given(st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=4), min_size=1), st.integers(1, 5))
def test_an_epoch_has_every_caption_once_beside_its_own_image(lengths, batch_images):
    captions = {str(i): [f"w{i} " * (n + 1) for n in row] for i, row in enumerate(lengths)}
    vocabulary = build_vocabulary(text for texts in captions.values() for text in texts)
    features = torch.arange(len(captions))[:, None]
    examples = Examples(features, captions, vocabulary, torch.device("cpu"))
    seen = []
    for places, images in examples.batches(batch_images, np.random.default_rng(0)):
        assert 1 <= len(images) <= batch_images
        packed = pack_captions(examples.tokens_of(places))
        for row, image in enumerate(images[packed.rows.images].flatten().tolist()):
            seen.append((str(image), packed.targets[packed.row_of_word == row].tolist()))
    expected = [(i, vocabulary.encode(text)) for i, texts in captions.items() for text in texts]
    assert sorted(seen) == sorted(expected)


sentences = st.lists(st.sampled_from("abcde"), min_size=1, max_size=9).map(" ".join)


@given(st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=4)), min_size=2))
def test_validation_cider_equals_pycocoevalcaps(images):
    references = {n: texts for n, (_, texts) in enumerate(images)}
    expected, _ = Cider().compute_score(references, {n: [t] for n, (t, _) in enumerate(images)})
    cider = CiderD([list(map(split_words, texts)) for texts in references.values()])
    assert cider.score([split_words(text) for text, _ in images]) == pytest.approx(100 * expected)


def setup_for(name, images, model=None, **train):
    """With five captions a photo."""
    sizes = DataSizes(images, 5 * images, words=100, widths={"regions": 8, "pooled": 12})
    model, train = model or ModelSettings(), TrainSettings(**train)
    return choose_setup(decoder_facts(name, {}), model, train, {}, sizes, "fp32")


@given(st.sampled_from(list(FROM_SCRATCH)), st.integers(1, 200_000))
def test_a_setup_has_no_auto_and_fits_what_the_decoder_reads(name, images):
    setup, reads = setup_for(name, images, region_dropout=0.5), decoder_facts(name, {}).reads
    assert "auto" not in repr(setup)
    assert setup.config.feature_width == (12 if reads == "pooled" else 8)
    assert setup.recipe.region_dropout == (0.5 if reads == "regions" else 0)


@pytest.mark.parametrize("images", [100, 300, 1000, 6000, 113_000])
def test_the_default_recipe_gives_any_data_set_enough_steps(images):
    recipe = setup_for("nic", images).recipe
    assert recipe.epochs * -(-images // recipe.batch_images) >= 700
    assert recipe.batch_images <= 32


@pytest.mark.parametrize(
    ("given", "images", "expected"), [("auto", 400, 0.1), ("auto", 6000, 0), (0, 400, 0)]
)
def test_labels_are_smoothed_for_small_data_unless_set(given, images, expected):
    recipe = setup_for("nic", images, label_smoothing=given).recipe
    assert recipe.label_smoothing == expected


def test_settings_that_are_given_are_kept():
    recipe = setup_for("nic", 300, epochs=2, batch_images=3, patience=1).recipe
    assert (recipe.epochs, recipe.batch_images, recipe.patience) == (2, 3, 1)
    config = setup_for("nic", 6000, ModelSettings(hidden_size=40, dropout=0)).config
    assert (config.hidden_size, config.dropout) == (40, 0)


def test_training_does_not_import_pytorchs_compiler(tmp_path):
    code = (
        "import pathlib, sys, builders\n"
        "from captionbench.training.loop import TrainSettings, train_decoder\n"
        "data = builders.make_training_data(pathlib.Path(sys.argv[1]))\n"
        "train_decoder('attention', data, settings=TrainSettings(epochs=1))\n"
        "print(sorted({'sympy', 'torch._dynamo'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", code, tmp_path / "features.h5"]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[1]).strip() == b"[]"


@pytest.mark.parametrize(
    ("name", "size", "captions", "expected"),
    [
        ("nic", "auto", 145_000, 512),
        ("nic", "auto", 30_000, 256),
        ("nic", "auto", 2000, 128),
        ("transformer", "auto", 145_000, 256),
        ("transformer", 384, 30_000, 384),
    ],
)
def test_the_width_follows_the_data_and_the_decoder_unless_it_is_set(
    name, size, captions, expected
):
    assert setup_for(name, captions // 5, ModelSettings(size)).config.hidden_size == expected


def lora_recipe(photos, captions=5, **settings):
    sizes = DataSizes(photos, captions * photos, 100, {"tokens": 8})
    facts, given = decoder_facts("lora", {}), TrainSettings(**settings)
    return choose_setup(facts, ModelSettings(), given, {}, sizes, "fp32").recipe


@pytest.mark.parametrize(
    ("photos", "most", "patience", "judges"),
    [(30, 100, 5, 8), (500, 12, 1, 125), (30_000, 2, 1, 300)],
)
def test_lora_goes_on_in_cycles_and_judges_them_on_few_photos(photos, most, patience, judges):
    recipe = lora_recipe(photos)
    assert (recipe.epochs, recipe.patience, recipe.label_smoothing) == (most, patience, 0)
    assert validation_photos("tokens", photos, 1000) == judges
    assert lora_recipe(photos, epochs=3).schedule == "one_cycle"


@pytest.mark.parametrize(
    ("photos", "losses", "is_over"),
    [
        (500, [2.0], False),
        (500, [2.0, 1.9], False),
        (500, [2.0, 1.9, 1.89], True),
        (80, [2.0, 1.99, 1.9], False),
        (80, [2.0, 1.99, 1.98], True),
    ],
)
def test_loras_cycles_end_when_the_validation_loss_hardly_falls(photos, losses, is_over):
    curve = [Epoch(number, 0, 0.0, loss, 0.0) for number, loss in enumerate(losses, 1)]
    assert epochs._is_over(History(curve, curve[-1]), lora_recipe(photos)) == is_over
