"""Files that the code of each older format version wrote, from `builders.make_training_data`."""

from pathlib import Path

import pytest

from captionbench.core.errors import UserError
from captionbench.datasets.vocabulary import read_vocabulary
from captionbench.decoders.model import load_model
from captionbench.features.cache import FeatureCache

VERSION_1 = Path(__file__).with_name("version1")


def test_a_version_1_model_captions_as_it_did():
    model, cache = (
        load_model(VERSION_1 / "model.safetensors"),
        FeatureCache(VERSION_1 / "features.h5"),
    )
    captions = model.caption(model.read_features(cache, ["0.jpg", "1.jpg", "2.jpg"]))
    assert captions == [f"a {animal} sits here" for animal in ("red cat", "green dog", "blue hen")]
    assert model.vocabulary == read_vocabulary(VERSION_1 / "vocabulary.json")
    assert (model.vocabulary.tokenizer, cache.photo_digests()) == ("ptb", {})


def test_a_version_2_attention_model_has_no_deep_output_and_captions_as_it_did():
    model = load_model(VERSION_1.with_name("version2") / "model.safetensors")
    features = model.read_features(FeatureCache(VERSION_1 / "features.h5"), ["0.jpg", "2.jpg"])
    assert (model.name, model.decoder.config.deep_output) == ("attention", False)
    assert model.caption(features) == ["a red cat sits", "a blue hen sits here"]


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("features.h5", FeatureCache),
        ("model.safetensors", load_model),
        ("vocabulary.json", read_vocabulary),
    ],
)
def test_a_truncated_file_is_refused(tmp_path, name, read, share):
    whole = (VERSION_1 / name).read_bytes().rstrip(b"\n")
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(UserError, match=f"{name} cannot be read as a captionbench"):
        read(tmp_path / name)
