import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from builders import RECORD, make_decoder, make_training_data
from captionbench import UserError, load_model
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.registry import FROM_SCRATCH


@pytest.fixture
def data(tmp_path):
    return make_training_data(tmp_path / "features.h5")


def make_model(name, data, record=RECORD):
    decoder = make_decoder(name, len(data.vocabulary))
    decoder.tokenizer = data.vocabulary
    decoder.feature_norm.fit(torch.from_numpy(data.cache.read(decoder.reads, list(data.train))))
    return CaptionModel(name, decoder, data.vocabulary, record, {"seed": 3})


@pytest.mark.parametrize("name", FROM_SCRATCH)
def test_a_saved_model_is_whole(tmp_path, data, name):
    model = make_model(name, data)
    model.save(tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors")
    assert loaded.vocabulary == data.vocabulary
    assert (loaded.feature_record, loaded.training_record) == (RECORD, {"seed": 3})
    assert loaded.decoder.config == model.decoder.config
    torch.testing.assert_close(loaded.decoder.state_dict(), model.decoder.state_dict())
    features = loaded.read_features(data.cache, list(data.val))
    assert loaded.caption(features) == model.caption(features)


def test_features_of_other_weights_are_refused(data):
    model = make_model("nic", data, {**RECORD, "weights": "toy.v2"})
    with pytest.raises(UserError, match=r"has weights toy.v1, but .* trained on toy.v2"):
        model.read_features(data.cache, list(data.val))


def test_pickles_cut_files_and_newer_versions_are_refused(tmp_path, data):
    path = tmp_path / "model.safetensors"
    model = make_model("nic", data)
    torch.save(model.decoder.state_dict(), path)
    with pytest.raises(UserError, match="cannot be read as a captionbench model"):
        load_model(path)

    model.save(path)
    with safe_open(path, "pt") as file:
        newer = {**json.loads(file.metadata()["captionbench"]), "version": 5}
    save_file(load_file(path), tmp_path / "newer", {"captionbench": json.dumps(newer)})
    with pytest.raises(UserError, match=r"version 5.*Upgrade"):
        load_model(tmp_path / "newer")

    (tmp_path / "cut").write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match="cut cannot be read"):
        load_model(tmp_path / "cut")
