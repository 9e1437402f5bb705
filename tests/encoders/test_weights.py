import hashlib
import re
from importlib import import_module
from ssl import SSLCertVerificationError
from urllib.error import URLError

import pytest
import timm
import torch
from safetensors.torch import save_file
from torchvision import models

from captionbench import UserError
from captionbench.encoders import registry
from captionbench.encoders.loading import load_as_recorded, load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.encoders.sources import polynet


def load_from(place, name):
    return load_encoder(name, ExtractSettings(weights=str(place)))


def test_weights_that_cannot_be_fetched_are_an_error_that_says_what_to_do(monkeypatch):
    def unreachable(*_arguments, **_options):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    with pytest.raises(UserError, match="densenet161 could not be fetched") as error:
        load_encoder("densenet161")
    for advice in (
        "https://huggingface.co/timm/densenet161.tv_in1k/resolve/main/model.safetensors",
        "densenet161.safetensors",
        "-S extract.weights=weights",
    ):
        assert advice in str(error.value)


def test_torchvisions_weights_bring_their_tag_and_published_error(monkeypatch):
    saved = models.squeezenet1_0().state_dict()
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: saved)
    encoder = load_encoder("squeezenet1_0")
    torch.testing.assert_close(encoder.backbone.network.state_dict(), saved)
    record = encoder.record
    assert (record["weights"], record["top5_error"]) == ("squeezenet1_0.IMAGENET1K_V1", 19.58)


@pytest.mark.parametrize(
    ("name", "create"),
    [
        ("test_resnet", lambda: timm.create_model("test_resnet")),
        ("mnasnet0_5", models.mnasnet0_5),
    ],
)
@pytest.mark.parametrize(
    ("file", "save"),
    [
        ("{}.safetensors", save_file),
        ("{}-0123abcd.pth", torch.save),
        ("{}.pt", lambda s, f: torch.save({"model": {f"module.{k}": s[k] for k in s}}, f)),
    ],
)
def test_weights_from_a_folder(tmp_path, name, create, file, save):
    with pytest.raises(UserError, match=rf"has no weights for {name}\. Download https://"):
        load_from(tmp_path, name)
    saved, path = dict(create().state_dict()), tmp_path / file.format(name)
    save(saved, path)
    encoder = load_from(tmp_path, name)
    torch.testing.assert_close(dict(encoder.backbone.network.state_dict()), saved)
    assert encoder.record["weights"].startswith(f"{path.name} sha256:")
    assert encoder.record["top5_error"] is None

    del saved[next(iter(saved))]
    save(saved, path)
    with pytest.raises(UserError, match=f"does not hold weights for {name}"):
        load_from(tmp_path, name)


@pytest.mark.parametrize(
    ("name", "create", "first_weight"),
    [
        ("test_resnet", lambda: timm.create_model("test_resnet", num_classes=7), "conv1.0.weight"),
        ("test_resnet", lambda: timm.create_model("test_resnet", num_classes=0), "conv1.0.weight"),
        ("squeezenet1_0", lambda: models.squeezenet1_0(num_classes=7), "features.0.weight"),
        ("googlenet", lambda: models.GoogLeNet(7, False, init_weights=False), "conv1.conv.weight"),
        ("densenet121", models.densenet121, "features.conv0.weight"),
    ],
)
def test_a_checkpoint_of_ones_own_may_have_another_classifier(tmp_path, name, create, first_weight):
    saved = create().state_dict()
    torch.save(saved, tmp_path / "epoch 3.pth")
    loaded = load_from(tmp_path / "epoch 3.pth", name).backbone.network.state_dict()
    assert torch.equal(loaded[first_weight], saved[first_weight])


def prefixed(state, prefix):
    return {prefix + key: value for key, value in state.items()}


@pytest.fixture(scope="module")
def two_sets():
    return [dict(timm.create_model("test_resnet").state_dict()) for _ in range(2)]


@pytest.mark.parametrize(
    ("wrap", "named"),
    [
        (lambda a, b: {"model": a, "model_ema": b}, " (model)"),
        (lambda a, b: {"state_dict_ema": b, "state_dict": prefixed(a, "module.")}, " (state_dict)"),
        (lambda a, b: {"model": a, "state_dict_ema": b, "epoch": 3}, " (model)"),
        (lambda a, b: {"ema": b, "net": a, "rng": torch.get_rng_state()}, " (net)"),
        (lambda a, b: {"model": {"model_ema": b, "model": a}}, " (model.model)"),
        (lambda a, b: prefixed(b, "ema_model.") | prefixed(a, "model."), " (model)"),
        (lambda a, b: {"state_dict": prefixed(a, "model.")}, " (state_dict.model)"),
        (lambda a, b: {"net": a, "optimizer": {"state": b, "param_groups": []}}, " (net)"),
        (lambda a, b: {"model": a, "teacher": b, "model_ema": None}, ""),
        (lambda a, b: {"model": dict(a), "state_dict": a}, ""),
        (lambda a, b: {"model_ema": a}, ""),
    ],
)
def test_of_several_sets_the_trained_one_is_taken(tmp_path, two_sets, wrap, named):
    torch.save(wrap(*two_sets), file := tmp_path / "best.pth")
    encoder = load_from(file, "test_resnet")
    torch.testing.assert_close(dict(encoder.backbone.network.state_dict()), two_sets[0])
    digest = hashlib.sha256(file.read_bytes()).hexdigest()[:12]
    assert encoder.record["weights"] == f"best.pth sha256:{digest}{named}"
    again = load_as_recorded(encoder.record, str(file))
    torch.testing.assert_close(again.backbone.state_dict(), encoder.backbone.state_dict())


@pytest.mark.parametrize(
    ("wrap", "listed"),
    [
        (lambda a, b: {"student": a, "teacher": b}, "student, teacher"),
        (lambda a, b: {"state_dict": a, "model": b}, "state_dict, model"),
        (lambda a, b: prefixed(a, "student.") | prefixed(b, "teacher."), "student, teacher"),
        (lambda a, b: a | prefixed(b, "module."), "with the prefix module., without it"),
    ],
)
def test_sets_that_are_equally_likely_are_asked_about(tmp_path, two_sets, wrap, listed):
    torch.save(wrap(*two_sets), tmp_path / "best.pth")
    with pytest.raises(UserError, match=rf"best.pth holds several sets of weights \({listed}\)"):
        load_from(tmp_path / "best.pth", "test_resnet")


def test_a_deeper_networks_weights_and_pickled_models_are_refused(tmp_path):
    torch.save(models.resnet34().state_dict(), tmp_path / "other.pth")
    torch.save(torch.nn.Linear(1, 1), tmp_path / "pickled.pth")
    for name in ("resnet18", "resnet18.IMAGENET1K_V1"):
        for file in tmp_path.iterdir():
            with pytest.raises(UserError, match="does not hold weights for resnet18"):
                load_from(file, name)


def test_a_checkpoint_that_is_not_there_is_named(tmp_path):
    with pytest.raises(UserError, match=r"best\.pth, which does not exist"):
        load_from(tmp_path / "best.pth", "resnet18")


def test_two_files_for_one_encoder_are_an_error(tmp_path):
    for suffix in ("pth", "safetensors"):
        (tmp_path / f"resnet18.{suffix}").touch()
    with pytest.raises(UserError, match="several sets of weights for resnet18"):
        load_from(tmp_path, "resnet18")


def test_polynets_download_is_checked_and_so_is_a_copy_already_there(served, tmp_path, monkeypatch):
    folder, address = served
    (folder / "polynet.pth").write_bytes(b"weights")
    monkeypatch.setattr(polynet, "ADDRESS", f"{address}/polynet.pth")
    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path / "hub"))
    with pytest.raises(RuntimeError, match="invalid hash"):
        polynet._download()
    monkeypatch.setattr(polynet, "SHA256_START", hashlib.sha256(b"weights").hexdigest()[:8])
    file = polynet._download()
    assert file.read_bytes() == b"weights"
    file.write_bytes(b"others")
    with pytest.raises(ValueError, match="does not have the published checksum"):
        polynet._download()


def test_an_expired_certificate_is_named_with_the_way_round_it(tmp_path, monkeypatch):
    def expired(*_arguments):
        reason = "[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: "
        raise URLError(SSLCertVerificationError(1, f"{reason}certificate has expired (_ssl.c:1)"))

    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", expired)
    monkeypatch.setattr(import_module("pretrainedmodels.models.polynet"), "PolyNet", object)
    with pytest.raises(UserError, match=r"not accepted \(certificate has expired\)") as error:
        load_encoder("polynet")
    for advice in ("polynet.pth. Its SHA-256 must begin with f71d82a5", "extract.weights=weights"):
        assert advice in str(error.value)


@pytest.mark.parametrize("name", ["densenet121", "densenet121.IMAGENET1K_V1"])
def test_torchvisions_own_densenet_files_have_the_old_keys(tmp_path, name):
    saved = models.densenet121().state_dict()
    old = {
        re.sub(r"(denselayer\d+\.\w+)([12])\.", r"\1.\2.", key): value
        for key, value in saved.items()
        if "num_batches_tracked" not in key
    }
    assert "features.denseblock1.denselayer1.norm.1.weight" in old
    torch.save(old, tmp_path / "densenet121-a639ec97.pth", _use_new_zipfile_serialization=False)
    loaded = load_from(tmp_path / "densenet121-a639ec97.pth", name).backbone.network.state_dict()
    torch.testing.assert_close(dict(loaded), dict(saved))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"needs the package pretrainedmodels.*\[polynet\]"):
        load_encoder("polynet")


def test_random_weights_are_seeded_and_marked():
    first, second = (load_encoder("resnet18", ExtractSettings(weights="random")) for _ in range(2))
    torch.testing.assert_close(first.backbone.state_dict(), second.backbone.state_dict())
    assert (first.record["weights"], first.record["top5_error"]) == ("random", None)
