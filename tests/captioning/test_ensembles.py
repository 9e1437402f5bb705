from dataclasses import replace
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from builders import make_decoder, make_features, make_training_data
from captionbench import CaptionSettings, UserError
from captionbench.captioning.ensemble import Ensemble, fit_weights, forward_selection
from captionbench.datasets.vocabulary import END, SPECIAL_WORDS, Vocabulary
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.packing import pack_captions
from captionbench.decoders.registry import FROM_SCRATCH
from captionbench.decoders.settings import ModelSettings
from captionbench.training.loop import train_decoder
from captionbench.training.settings import TrainSettings

ABC = Vocabulary((*SPECIAL_WORDS, "a", "b", "c"), max_words=3)
EVERY_CAPTION = [[*words, END] for n in (1, 2, 3) for words in product((4, 5, 6), repeat=n)]


def opinionated_model(name, seed):
    decoder = make_decoder(name, len(ABC), seed)
    decoder.output.weight.data *= 6
    decoder.tokenizer = ABC
    return CaptionModel(name, decoder, ABC, {}, {})


@pytest.mark.parametrize("name", FROM_SCRATCH)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_wide_beam_finds_the_likeliest_caption_of_the_weighted_mean(name, device):
    models = [opinionated_model(n, seed) for seed, n in enumerate([name, "attention", "cnnl_gru"])]
    features = [make_features(model.decoder, 8, seed) for seed, model in enumerate(models)]
    packed, expected = pack_captions([EVERY_CAPTION]), []
    for image in range(8):
        mean = sum(
            share * model.decoder(own[[image]], packed).logits.softmax(dim=1)
            for share, model, own in zip((0.5, 0.2, 0.3), models, features, strict=True)
        )
        per_word = mean.log().gather(1, packed.targets[:, None])[:, 0]
        totals = torch.zeros(len(EVERY_CAPTION)).index_add(0, packed.row_of_word, per_word)
        best = packed.rows.slots[(totals / packed.row_of_word.bincount()).argmax()]
        expected.append(ABC.decode(EVERY_CAPTION[best]))
    wide = CaptionSettings(beam=60)
    assert expected != models[0].caption(features[0], wide)
    for model in models:
        model.decoder.to(device)
    assert [one.text for one in Ensemble(models, [5, 2, 3]).write(features, wide)] == expected


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1], "1 weights for 2 members"), ([0, 0], "one above 0"), ([2, -1], "0 or more")],
)
def test_weights_that_make_no_mixture_are_refused(weights, message):
    with pytest.raises(UserError, match=message):
        Ensemble([opinionated_model("nic", 0)] * 2, weights)


def test_models_with_other_words_are_refused():
    model, other = opinionated_model("nic", 0), opinionated_model("nic", 0)
    other.decoder.tokenizer = replace(ABC, words=(*SPECIAL_WORDS, "b", "a", "c"))
    with pytest.raises(UserError, match="different vocabularies"):
        Ensemble([model, other])


@given(st.lists(st.integers(0, 2), min_size=1, max_size=5))
def test_selection_finds_the_shares_that_score_best(picks):
    best = [picks.count(member) / len(picks) for member in range(3)]
    found = forward_selection(3, lambda s: -sum((a - b) ** 2 for a, b in zip(s, best, strict=True)))
    assert found == pytest.approx(best)


def test_fitting_leaves_out_a_member_that_only_harms(tmp_path):
    data = make_training_data(tmp_path / "features.h5")
    texts = list(data.train.values())
    misled = replace(data, train=dict(zip(data.train, texts[1:] + texts[:1], strict=True)))
    settings = TrainSettings(epochs=10, learning_rate=0.02, stop_on="loss", patience=10)
    models = [
        train_decoder("nic", own, ModelSettings(24, 0, 0), settings)[0] for own in (misled, data)
    ]
    features = [model.read_features(data.cache, list(data.val)) for model in models]
    assert fit_weights(models, features, data.val) == (0, 1)
