"""A device with room for only a few images: work goes on, or the advice makes it go on."""

from dataclasses import replace

import pytest
import torch

from builders import make_training_data
from captionbench import CaptionSettings, UserError
from captionbench.captioning.ensemble import Ensemble
from captionbench.core.memory import explaining_memory, in_parts_that_fit
from captionbench.decoders.layers import FeatureNorm
from captionbench.decoders.settings import ModelSettings
from captionbench.training.loop import train_decoder
from captionbench.training.self_critical import train_self_critically
from captionbench.training.settings import SelfCriticalSettings, TrainSettings

SMALL = ModelSettings(hidden_size=24)
QUICK = TrainSettings(epochs=2, batch_images=4, learning_rate=0.02, precision="fp32")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_training_data(tmp_path_factory.mktemp("data") / "features.h5")


@pytest.fixture(scope="module")
def models(data):
    return [train_decoder(name, data, SMALL, QUICK)[0] for name in ("attention", "nic")]


@pytest.fixture
def room_for(monkeypatch):
    forward = FeatureNorm.forward

    def limit(most):
        def limited(self, features):
            if len(features) > most:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
            return forward(self, features)

        monkeypatch.setattr(FeatureNorm, "forward", limited)

    return limit


@pytest.mark.parametrize("weights", [[1, 0], [1, 1]])
def test_search_goes_on_with_fewer_images(data, models, weights, room_for, capsys):
    features = [model.read_features(data.cache, list(data.val)) for model in models]
    ensemble, done = Ensemble(models, weights), []
    expected = [one.text for one in ensemble.write(features)]
    assert len(set(expected)) > 1
    room_for(5)
    assert [one.text for one in ensemble.write(features, on_progress=done.append)] == expected
    assert done == [3, 3, 3, 3]
    assert capsys.readouterr().err.count("ran out of memory") == 2
    room_for(0)
    with pytest.raises(UserError, match=r"One image does not fit.*Lower caption\.beam"):
        ensemble.write(features)
    with pytest.raises(UserError, match=r"One image does not fit.*Lower model\.hidden_size"):
        ensemble.write(features, CaptionSettings(beam=1))


def test_attention_maps_go_on_with_fewer_images(data, models, room_for):
    features = models[0].read_features(data.cache, list(data.val))
    captions = [texts[0] for texts in data.val.values()]
    words, maps = zip(*models[0].attention_maps(features, captions), strict=True)
    room_for(5)
    in_parts = models[0].attention_maps(features, captions)
    assert [own for own, _ in in_parts] == list(words)
    torch.testing.assert_close([own for _, own in in_parts], list(maps))


def test_training_names_the_batch_and_a_smaller_one_gives_the_usual_model(data, models, room_for):
    room_for(4)  # Validation asks for more, whatever the setting.
    with pytest.raises(UserError, match=r"A batch of 8 image.*Lower train\.batch_images,"):
        train_decoder("attention", data, SMALL, replace(QUICK, batch_images=8))
    model, _ = train_decoder("attention", data, SMALL, QUICK)
    usual = models[0]
    assert model.training_record["best"] == pytest.approx(usual.training_record["best"])
    torch.testing.assert_close(model.decoder.state_dict(), usual.decoder.state_dict())


def test_self_critical_training_names_its_own_settings(data, room_for):
    model, _ = train_decoder("nic", data, SMALL, replace(QUICK, epochs=1))
    room_for(3)
    with pytest.raises(UserError, match=r"Lower self_critical\.samples or train\.batch_images"):
        train_self_critically(model, data, SelfCriticalSettings(epochs=1))


def test_a_decoder_that_is_too_large_by_itself_names_its_size(data, monkeypatch):
    monkeypatch.setattr(FeatureNorm, "fit", lambda *_: torch.empty(2**50, dtype=torch.uint8))
    with pytest.raises(UserError, match=r"The network does not fit.*Lower model\.hidden_size"):
        train_decoder("nic", data, SMALL, QUICK)


@pytest.mark.parametrize(
    ("message", "raised"),
    [
        ("MPS backend out of memory (MPS allocated: 8.9 GB)", UserError),
        ("Invalid buffer size: 14.95 GB", UserError),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", UserError),
        ("mat1 and mat2 shapes cannot be multiplied", RuntimeError),
    ],
)
def test_only_a_lack_of_memory_is_taken_for_one(message, raised):
    def work(_batch):
        raise RuntimeError(message)

    with pytest.raises(raised):
        list(in_parts_that_fit(work, [([1, 2],)], "a setting"))
    with pytest.raises(raised), explaining_memory("a setting"):
        work([])
