"""What training accepts, captioning builds again as it was. What it cannot, it refuses."""

from dataclasses import replace
from pathlib import Path

import pytest
import timm
import torch
from torch import nn
from torchvision import transforms

import captionbench as cb
from captionbench.core.registry import Registry
from captionbench.datasets.demo import write_demo
from captionbench.decoders.model import load_model
from captionbench.encoders import loading
from captionbench.encoders.checkpoint_files import unnamed_set
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import default_values, merged
from captionbench.experiment.plan import planned
from captionbench.experiment.steps.extract import Extract

SETTINGS = {
    "compare": [],
    "decoders": ["attention"],
    "data": {"dir": "photos"},
    "extract": {"precision": "fp32"},
    "model": {"hidden_size": 16},
    "train": {"epochs": 1},
}


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demo(tmp_path / "photos", {"train": 8, "val": 2, "test": 2})
    with Registry.undone_afterwards():
        yield


def trained(encoder, **changes):
    """The model's folder, a test photo, and its cached regions."""
    values = merged(merged(default_values(), SETTINGS), {"encoder": encoder, **changes})
    with planned(values, Layout(Path.cwd(), Path.cwd(), Path.cwd())) as plan:
        (model,) = plan.rows[0].models
        image = next(iter(plan.prepare.data.captions("test")))
        regions = model.source.features().open().read("regions", [image])[0]
        return (
            model.last.output().folder,
            plan.prepare.data.photos[image],
            torch.from_numpy(regions),
        )


def assert_reads(captioner, photo, regions):
    (found,) = captioner.each(photo)
    torch.testing.assert_close(found.features, regions, atol=2e-3, rtol=2e-3)


class Holder(nn.Module):
    def __init__(self, name, channels=3):
        super().__init__()
        self.add_module(name, nn.Conv2d(channels, 8, 4, 4))

    def forward(self, images):
        return next(self.children())(images)


def transform(*steps, size=(16, 16)):
    return transforms.Compose([transforms.Resize(size), *steps, transforms.ToTensor()])


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: (Holder("a"), cb.Preprocessing(16)), id="small"),
        pytest.param(lambda: (Holder("module"), cb.Preprocessing(8, "pad", "box")), id="module"),
        pytest.param(lambda: (Holder("model"), transform(size=(16, 24))), id="oblong"),
        pytest.param(lambda: (Holder("a", 1), transform(transforms.Grayscale())), id="grey"),
        pytest.param(lambda: (nn.AvgPool2d(4), cb.Preprocessing(16, "crop")), id="no weights"),
    ],
)
def test_a_plug_in_captions_and_is_exported_as_it_was_trained(make):
    cb.register_encoder("mine")(make)
    model, photo, regions = trained("mine")
    for folder in (model, cb.export("export", model)):
        assert_reads(cb.load(folder), photo, regions)


def test_fine_tuning_leaves_a_plug_ins_one_module_as_it_was():
    module = Holder("a")
    cb.register_encoder("mine")(lambda: (module, cb.Preprocessing(16)))
    frozen = trained("mine")
    tuning = {"decoders": ["attention"], "epochs": 1, "encoder_learning_rate": 0.01}
    tuned = trained("mine", finetune=tuning)
    assert not torch.allclose(frozen[2], tuned[2], atol=2e-3)
    for model, photo, regions in (frozen, tuned):
        assert_reads(cb.load(model), photo, regions)


def test_a_random_transform_is_refused_before_training():
    cb.register_encoder("mine")(lambda: (Holder("a"), transform(transforms.RandomCrop(12))))
    with pytest.raises(cb.UserError, match="transform of mine gives other pixels each time"):
        trained("mine")


@pytest.mark.parametrize("given", [{"resize": "centre"}, {"interpolation": "cubic"}])
def test_an_unknown_way_to_resize_is_not_taken_for_another(given):
    cb.register_encoder("mine")(lambda: (Holder("a"), cb.Preprocessing(16, **given)))
    with pytest.raises(cb.UserError, match=f"The {next(iter(given))} of mine's Preprocessing is"):
        trained("mine")


def test_an_edited_transform_is_refused_by_a_model_and_by_its_export():
    steps = []
    cb.register_encoder("mine")(lambda: (Holder("a"), transform(*steps)))
    model, _, _ = trained("mine")
    export = cb.export("export", model)
    steps.append(transforms.Grayscale(3))
    for folder in (model, export):
        with pytest.raises(cb.UserError, match=r"mine gives other features here.*Use the version"):
            cb.load(folder)


def test_a_plug_ins_checkpoint_is_in_its_key():
    cb.register_encoder("mine")(lambda: (Holder("a"), cb.Preprocessing(16)))
    for _ in range(2):
        torch.save(Holder("a").state_dict(), "own.pth")
        model, photo, regions = trained("mine", extract={"weights": "own.pth"})
        assert_reads(cb.load(model, "own.pth"), photo, regions)


def test_other_weights_do_not_stand_in_for_those_of_a_download(monkeypatch):
    for name in ("right", "wrong"):
        torch.save(timm.create_model("test_resnet").state_dict(), f"{name}.pth")
    download = "timm.models._builder.load_state_dict_from_hf"
    monkeypatch.setattr(download, lambda *_, **__: torch.load("right.pth"))
    model, photo, regions = trained("test_resnet", extract={"size": 64})
    assert_reads(cb.load(model, "right.pth"), photo, regions)
    with pytest.raises(cb.UserError, match="test_resnet gives other features here"):
        cb.load(model, "wrong.pth")


def test_what_was_made_of_a_moving_average_keeps_it_and_is_not_used_again(monkeypatch):
    sets = {key: timm.create_model("test_resnet").state_dict() for key in ("model", "model_ema")}
    torch.save(sets, "best.pth")
    extract = {"weights": "best.pth", "size": 64}
    with monkeypatch.context() as patch:
        patch.setattr(loading, "main_set", lambda file, _: unnamed_set(file))
        patch.setattr(Extract, "version", 1)
        folder, photo, of_average = trained("test_resnet", extract=extract)
    model = load_model(folder / "model.safetensors")
    record = {key: value for key, value in model.feature_record.items() if key != "probe"}
    replace(model, feature_record=record).save(Path("old/model.safetensors"))

    new, _, of_model = trained("test_resnet", extract=extract)
    cb.export("export", "old", "best.pth")
    for folder, weights, key, regions in [
        ("old", "best.pth", "model_ema", of_average),
        ("export", None, "model_ema", of_average),
        (new, "best.pth", "model", of_model),
    ]:
        captioner = cb.load(folder, weights)
        (encoder,) = captioner.encoders.values()
        torch.testing.assert_close(encoder.backbone.network.state_dict(), sets[key])
        assert_reads(captioner, photo, regions)
