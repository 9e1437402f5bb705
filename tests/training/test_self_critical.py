import copy
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from builders import make_decoder, make_features, make_training_data
from captionbench import load_model
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.vocabulary import PAD, SPECIAL_WORDS, START, UNK, Vocabulary
from captionbench.decoders import search
from captionbench.decoders.contract import Sampled
from captionbench.decoders.registry import FROM_SCRATCH
from captionbench.decoders.settings import ModelSettings
from captionbench.training.loop import train_decoder
from captionbench.training.optimiser import Optimiser
from captionbench.training.recipe import rewarded_photos
from captionbench.training.self_critical import Reward, SelfCritical, train_self_critically
from captionbench.training.settings import SelfCriticalSettings, TrainSettings

ABC = Vocabulary((*SPECIAL_WORDS, "a", "b", "c"), max_words=5)
ON_CPU = RuntimeSettings("cpu")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_training_data(tmp_path_factory.mktemp("data") / "features.h5")


def first_phase(name, data):
    """So much smoothing leaves its samples room to improve."""
    settings = TrainSettings(
        8, learning_rate=0.02, label_smoothing=0.4, patience=8, precision="fp32", stop_on="loss"
    )
    return train_decoder(name, data, ModelSettings(24, 0, 0), settings, runtime=ON_CPU)[0]


def sampled(text, has_ended=True):
    return Sampled(text, (), has_ended)


# The references are longer than a caption may be, and d and e are not in the vocabulary.
references = st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=9).map(" ".join))
samples = st.tuples(st.lists(st.sampled_from("abc"), max_size=5), st.booleans())


@given(st.data(), st.lists(references.filter(bool), min_size=2, max_size=6), st.integers(1, 3))
def test_the_reward_is_pycocoevalcaps_cider_with_an_end_mark(draws, captions, per_image):
    drawn = [[draws.draw(samples) for _ in range(per_image)] for _ in captions]
    with_ends = {n: [f"{text} END" for text in texts] for n, texts in enumerate(captions)}
    expected = [
        Cider().compute_score(
            with_ends,
            {n: [" ".join(words + ["END"] * ends)] for n, (words, ends) in enumerate(one_each)},
        )[1]
        for one_each in zip(*drawn, strict=True)
    ]
    # A batch of some images still has the document frequencies of all.
    batch = draws.draw(st.lists(st.sampled_from(range(len(captions))), min_size=1, unique=True))
    texts = [[sampled(" ".join(words), ends) for words, ends in drawn[image]] for image in batch]
    found = Reward(captions, ABC)(batch, texts)
    np.testing.assert_allclose(found, np.transpose(expected)[batch], atol=1e-9)


def test_a_caption_that_stops_midway_is_worth_less_than_one_that_has_ended():
    reward = Reward([["a b", "a b c a"], ["c c"], ["b c"]], ABC)
    ((whole, broken_off),) = reward([0], [[sampled("a b"), sampled("a b c")]])
    assert whole > broken_off


@pytest.mark.parametrize(
    ("text", "paid"), [("a", 2), ("a b c", 4), ("a b c a", 4), ("a b a b", 1), ("a a a a", -2)]
)
def test_the_bonus_pays_for_words_up_to_the_usual_length_but_not_for_repeats(text, paid):
    captions, samples = [["a b", "a b c a"], ["c c b"]], [[sampled(text)]]  # 3 words and the end
    alone, with_bonus = (Reward(captions, ABC, bonus)([0], samples) for bonus in (0, 0.5))
    assert (with_bonus - alone).item() == pytest.approx(0.5 * paid)


def test_training_takes_the_bonus_into_its_reward(data):
    start = first_phase("nic", data)

    def mean_reward(bonus):
        settings = SelfCriticalSettings(1, 1e-9, length_bonus=bonus)
        _, (epoch,) = train_self_critically(copy.deepcopy(start), data, settings, ON_CPU)
        return -epoch.train_loss

    assert 2 < mean_reward(1) - mean_reward(0) <= 6  # five words and the end


@pytest.mark.parametrize("name", ["nic", "transformer"])
@pytest.mark.parametrize("steps_between_drops", [1, 6])
def test_samples_are_as_frequent_as_the_decoder_says(name, steps_between_drops, monkeypatch):
    monkeypatch.setitem(search.STEPS_BETWEEN_DROPS, "cpu", steps_between_drops)
    decoder = make_decoder(name, vocabulary_size=6)
    decoder.output.weight.data *= 3
    decoder.tokenizer = replace(decoder.tokenizer, max_words=2)
    features = make_features(decoder, 2)
    for image, found in enumerate(decoder.sample_captions(decoder.remember(features), 4000)):
        counts = Counter(tuple(sample.tokens) for sample in found)
        assert not {PAD, START, UNK} & {word for words in counts for word in words}
        assert {sample.has_ended for sample in found} == {True, False}
        memory = decoder.remember(features[[image]])
        chances = decoder.sample_log_probabilities(memory, [list(counts)])[0].detach()
        np.testing.assert_allclose(np.divide([*counts.values()], 4000), chances.exp(), atol=0.025)


@pytest.mark.parametrize(
    ("name", "baseline", "device"),
    [
        *((name, "samples", "cpu") for name in FROM_SCRATCH),
        ("attention", "greedy", "cpu"),
        pytest.param("attention", "samples", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_the_reward_rises(data, name, baseline, device):
    # The greedy caption beats nearly all of these samples, which makes its gradient noisier.
    settings = SelfCriticalSettings(5, 0.01, 20 if baseline == "greedy" else 5, baseline)
    precision = "fp32" if device == "cpu" else "auto"  # the same draws on every CPU
    _, curve = train_self_critically(
        first_phase(name, data), data, settings, RuntimeSettings(device), precision
    )
    first, *_, last = (-epoch.train_loss for epoch in curve)
    assert last > 1.3 * first > 0


def test_the_reward_rises_as_far_in_bf16(data):
    """Over several seeds: rounding differs between CPUs, and changes the draws as a seed does."""
    start, rewards = first_phase("lstm", data), []
    for seed in range(5):
        model = copy.deepcopy(start)
        model.training_record["seed"] = seed
        _, curve = train_self_critically(model, data, SelfCriticalSettings(5, 0.01), ON_CPU, "bf16")
        rewards.append([-epoch.train_loss for epoch in curve])
    first, *_, last = np.mean(rewards, axis=0)
    assert last > 1.3 * first > 0


@pytest.mark.parametrize(("rate", "harms"), [(1e-9, False), (1, True)])
def test_a_phase_that_ends_under_its_start_is_warned_of(data, rate, harms, capsys):
    train_self_critically(first_phase("nic", data), data, SelfCriticalSettings(1, rate), ON_CPU)
    assert ("validation CIDEr fell from" in capsys.readouterr().err) == harms


@pytest.mark.parametrize("name", ["attention", "cnnl_rnn", "transformer"])
def test_in_mixed_precision_every_weight_gets_a_gradient(name):
    decoder = make_decoder(name, len(ABC))
    decoder.tokenizer = ABC
    objective = SelfCritical(SelfCriticalSettings(), Reward([["a b"], ["c c"]], ABC))
    objective.loss(decoder, [0, 1], make_features(decoder, 2), "bf16").minimised.backward()
    assert [
        key for key, p in decoder.named_parameters() if p.grad is None or not p.grad.any()
    ] == []


def test_a_stopped_phase_resumes_to_the_same_model(data, tmp_path, monkeypatch, capsys):
    start, step = first_phase("attention", data), Optimiser.step

    def train(progress=None):
        settings = SelfCriticalSettings(3, 0.01)
        return train_self_critically(
            copy.deepcopy(start), data, settings, ON_CPU, progress=progress
        )

    def interrupted(optimiser, loss):
        if optimiser.steps_done == 7:
            raise KeyboardInterrupt
        step(optimiser, loss)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Optimiser, "step", interrupted)
        train(tmp_path)
    (resumed, curve), (alone, its_curve) = train(tmp_path), train()
    assert "resuming after epoch 1" in capsys.readouterr().out
    assert curve == its_curve
    resumed.save(tmp_path / "model")
    saved = load_model(tmp_path / "model")
    torch.testing.assert_close(
        saved.decoder.state_dict(), alone.decoder.state_dict(), rtol=0, atol=0
    )
    assert saved.training_record.pop("self_critical")["epochs"] == 3
    assert saved.training_record == start.training_record


def test_a_phase_of_a_pretrained_decoder_draws_few_photos_anew_for_each_epoch(data):
    assert [rewarded_photos("tokens", photos) for photos in (30, 30_000)] == [30, 500]
    assert rewarded_photos("regions", 30_000) == 30_000
    train, _ = data.examples(first_phase("nic", data).decoder, ON_CPU)
    train.images_per_epoch = 5
    epochs = [train.image_batches(2, np.random.default_rng(seed)) for seed in (0, 1)]
    first, second = (set(np.concatenate(batches)) for batches in epochs)
    assert [len(epochs[0]), len(first), len(second)] == [train.batch_count(2), 5, 5]
    assert first != second
