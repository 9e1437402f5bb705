"""Models of the hub: which commit is loaded, and what is sent. The hub is one of our own."""

import threading
from dataclasses import replace

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file

import captionbench as cb
from captionbench.core.hub import hub_revision
from captionbench.core.transformers_model import TransformersModel
from captionbench.datasets.demo import write_demo
from captionbench.decoders.model import load_model
from captionbench.encoders.loading import load_encoder
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import default_values, merged
from captionbench.experiment.plan import planned
from hub_models import VISION, save_model
from mock_hub import serving

hf = pytest.importorskip("transformers", reason="needs the extra `hf`")
NAME = "hf:org/tiny"
SETTINGS = {
    "encoder": NAME,
    "compare": [],
    "decoders": ["nic"],
    "data": {"dir": "photos"},
    "extract": {"precision": "fp32"},
    "model": {"hidden_size": 16},
    "train": {"epochs": 1},
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demo(tmp_path / "photos", {"train": 8, "val": 2, "test": 2})
    with serving(tmp_path / "cache") as served:
        yield served


def publish(hub, seed=0, readme=""):
    """Its own size is under the least that extract.size takes."""
    torch.manual_seed(seed)
    folder = hub.cache.with_name("upload")
    hf.ViTModel(hf.ViTConfig(**VISION | {"image_size": 16, "patch_size": 8})).save_pretrained(
        folder
    )
    hf.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    (folder / "README.md").write_text(readme)
    return hub.publish(folder)


def plan_in(folder):
    return planned(merged(default_values(), SETTINGS), Layout(folder, folder, folder))


def trained(folder):
    with plan_in(folder) as plan:
        return plan.rows[0].models[0].last.output().folder


def weights_of(captioner):
    (encoder,) = captioner.encoders.values()
    return encoder.backbone.state_dict()


@pytest.mark.parametrize("has_whole_hash", [True, False])
def test_a_model_gets_its_own_revision_after_any_commit(hub, tmp_path, monkeypatch, has_whole_hash):
    first = publish(hub)
    wanted = load_encoder(NAME).backbone.state_dict()
    model = load_model(trained(tmp_path) / "model.safetensors")
    assert model.feature_record["revision"] == first
    dropped = () if has_whole_hash else ("revision", "probe")
    record = {key: value for key, value in model.feature_record.items() if key not in dropped}
    replace(model, feature_record=record).save(tmp_path / "model/model.safetensors")

    publish(hub, seed=1)
    hub.clear_cache()
    torch.testing.assert_close(weights_of(cb.load("model")), wanted)
    load_encoder(NAME)  # The cache now has the newest too.
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    torch.testing.assert_close(weights_of(cb.load(cb.export("export", "model"))), wanted)
    assert hub.requests == []
    hub.clear_cache()
    with pytest.raises(cb.UserError, match=f"(?s)trained on org/tiny@{first[:12]}.*--weights"):
        cb.load("model")


@pytest.mark.parametrize("has_api", [True, False])
def test_only_a_commit_to_the_model_itself_is_new_work(hub, tmp_path, monkeypatch, has_api):
    hub.has_api, first = has_api, publish(hub)
    model = trained(tmp_path)
    publish(hub, readme="A better card.")
    assert trained(tmp_path) == model
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert hub_revision("org/tiny", first) == first
    newest = publish(hub, seed=1)
    assert load_model(trained(tmp_path) / "model.safetensors").feature_record["revision"] == newest


def test_the_revision_in_a_key_is_the_one_that_is_loaded(hub, tmp_path):
    first = publish(hub)
    with plan_in(tmp_path) as plan:
        step = plan.features[NAME]
        step.key()
        publish(hub, seed=1)
        assert step.key().inputs["revision"] == step.features().record["revision"] == first

    wanted, _ = save_model("clip", tmp_path / "clip")
    hub.publish(tmp_path / "clip")
    found = TransformersModel.find("org/tiny", tmp_path, "A metric")
    save_model("clip", tmp_path / "clip", seed=1)
    hub.publish(tmp_path / "clip")
    torch.testing.assert_close(found.load("AutoModel")[0].state_dict(), wanted.state_dict())


@pytest.mark.parametrize(
    "load",
    [
        lambda _: load_encoder(NAME),
        lambda at: TransformersModel.find("org/tiny", at, "").load("AutoModel"),
    ],
    ids=["encoder", "metric or captioner"],
)
def test_no_service_is_asked_to_convert_a_bin_file(hub, tmp_path, monkeypatch, load):
    save_model("clip", folder := tmp_path / "clip")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    hub.publish(folder)
    asked = []
    monkeypatch.setattr(
        "transformers.modeling_utils.auto_conversion", lambda name, **_: asked.append(name)
    )

    def asked_by(action):
        monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
        asked.clear()
        action()
        for thread in threading.enumerate():
            if "conversion" in thread.name:
                thread.join()
        return asked

    assert asked_by(lambda: hf.AutoModel.from_pretrained("org/tiny")) == ["org/tiny"]
    assert asked_by(lambda: load(tmp_path)) == []
