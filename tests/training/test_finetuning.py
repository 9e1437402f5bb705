import copy
import weakref
from dataclasses import replace

import pytest
import torch

from builders import extract_features
from captionbench import FeatureCache, UserError, load_tuned, write_demo
from captionbench.captioning.own_encoder import save_tuned
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.table import read_dataset
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.decoders.settings import ModelSettings
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.extraction import extract_with
from captionbench.training import epochs
from captionbench.training.finetuning import PhotoReader, finetune
from captionbench.training.loop import TrainingData, train_decoder
from captionbench.training.settings import FinetuneSettings, TrainSettings

EXTRACT = ExtractSettings("random", size=64)
QUICK = FinetuneSettings(epochs=2, encoder_learning_rate=1e-3)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    write_demo(root, {"train": 16, "val": 4, "test": 2})
    dataset = read_dataset(root)
    extract_features("test_resnet", root, dataset.images, root / "frozen.h5", EXTRACT)
    train, val = dataset.captions["train"], dataset.captions["val"]
    vocabulary = build_vocabulary(text for texts in train.values() for text in texts)
    data = TrainingData(FeatureCache(root / "frozen.h5"), vocabulary, train, val)
    return root, dataset.images, data, {image.id: root / image.path for image in dataset.images}


def trained(name, data):
    settings = TrainSettings(epochs=3, learning_rate=0.02, precision="fp32")
    return train_decoder(name, data, ModelSettings(hidden_size=16), settings)[0]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["nic", "attention", "cnnl_rnn"])
def test_the_tuned_encoder_is_saved_with_the_model_which_takes_no_other(
    photos, tmp_path, name, device
):
    root, images, data, files = photos
    encoder, runtime = load_encoder("test_resnet", EXTRACT), RuntimeSettings(device)
    before = copy.deepcopy(encoder.backbone.network.state_dict())
    model, _ = finetune(trained(name, data), encoder, data, files, QUICK, runtime)
    save_tuned(tmp_path, model, encoder)

    model, saved = load_tuned(tmp_path)
    after = saved.backbone.network.state_dict()
    torch.testing.assert_close(after, encoder.backbone.network.cpu().state_dict())
    changed = {key for key in before if not torch.equal(before[key], after[key])}
    assert "conv1.0.weight" in changed
    assert not [key for key in changed if "running" in key or key.startswith("fc.")]
    assert model.feature_record["weights"] == "random, fine-tuned"

    extract_with(saved, root, images, tmp_path / "tuned.h5", "fp32", runtime)
    assert all(model.caption(model.read_features(FeatureCache(tmp_path / "tuned.h5"), [*data.val])))
    with pytest.raises(UserError, match="but the model was trained on random, fine-tuned"):
        model.read_features(data.cache, list(data.val))
    load_encoder("test_resnet", EXTRACT).backbone.save(tmp_path / "encoder")
    with pytest.raises(UserError, match="is not the encoder that"):
        load_tuned(tmp_path)


def test_a_batch_too_large_for_memory_names_the_setting_that_mends_it(photos, monkeypatch):
    _, _, data, files = photos
    examples, features, cached = TrainingData.examples, PhotoReader.features, []

    def watched(*arguments):
        splits = examples(*arguments)
        cached.extend(weakref.ref(split.features) for split in splits)
        return splits

    def with_room_for_four(self, image_ids, *pixels):
        assert [held() for held in cached] == [None, None], "cached features take up the device"
        if len(image_ids) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return features(self, image_ids, *pixels)

    def tune(batch_images):
        cached.clear()
        settings = replace(QUICK, epochs=1, batch_images=batch_images)
        return finetune(model, load_encoder("test_resnet", EXTRACT), data, files, settings)

    model = trained("nic", data)
    model.training_record["val_loss_still_falling"] = True
    monkeypatch.setattr(TrainingData, "examples", watched)
    monkeypatch.setattr(PhotoReader, "features", with_room_for_four)
    with pytest.raises(UserError, match=r"A batch of 8 image.*Lower finetune\.batch_images"):
        tune(8)
    assert len(tune(4)[1]) == 1


def test_a_loss_that_is_not_finite_names_the_rates_of_fine_tuning(photos, monkeypatch):
    _, _, data, files = photos
    model = trained("nic", data)
    model.training_record["val_loss_still_falling"] = False
    monkeypatch.setattr(epochs, "_validation_loss", lambda *_: float("nan"))
    with pytest.raises(UserError, match=r"Lower finetune\.encoder_learning_rate"):
        finetune(model, load_encoder("test_resnet", EXTRACT), data, files, QUICK)


def test_a_share_tunes_only_the_last_layers(photos):
    _, _, data, files = photos
    encoder = load_encoder("test_resnet", EXTRACT)
    before = copy.deepcopy(encoder.backbone.network.state_dict())
    finetune(trained("nic", data), encoder, data, files, replace(QUICK, share=0.3))
    after = encoder.backbone.network.state_dict()
    changed = {key.partition(".")[0] for key in before if not torch.equal(before[key], after[key])}
    assert "layer4" in changed
    assert changed <= {"layer3", "layer4"}


@pytest.mark.parametrize(("still_falling", "frozen_epochs"), [(False, 0), (True, 3)])
def test_the_encoder_stays_frozen_until_the_validation_loss_stops_falling(
    photos, monkeypatch, still_falling, frozen_epochs
):
    _, _, data, files = photos
    model, encoder = trained("nic", data), load_encoder("test_resnet", EXTRACT)
    model.training_record["val_loss_still_falling"] = still_falling
    first = next(encoder.backbone.parameters())
    original, frozen, losses = first.clone(), [], iter([3, 2, 2.5, *range(9)])

    def validation_loss(*_):
        frozen.append(torch.equal(first, original))
        return next(losses)

    monkeypatch.setattr(epochs, "_validation_loss", validation_loss)
    model, curve = finetune(model, encoder, data, files, replace(QUICK, epochs=4))
    assert frozen == [True] * frozen_epochs + [False] * len(curve)
    assert model.training_record["finetune"]["frozen_epochs"] == frozen_epochs


@pytest.mark.parametrize("epochs_before_the_stop", [1, 3])
def test_both_phases_resume_to_the_same_weights(
    photos, tmp_path, monkeypatch, epochs_before_the_stop
):
    _, _, data, files = photos
    start, train_epoch = trained("nic", data), epochs._train_epoch
    start.training_record["val_loss_still_falling"] = True

    def tune(progress=None, most=99):
        allowed = list(range(most))

        def counted(*arguments):
            allowed.pop()
            return train_epoch(*arguments)

        monkeypatch.setattr(epochs, "_train_epoch", counted)
        encoder = load_encoder("test_resnet", EXTRACT)
        model, curve = finetune(
            copy.deepcopy(start), encoder, data, files, QUICK, progress=progress
        )
        return model.decoder.state_dict(), encoder.backbone.state_dict(), curve

    with pytest.raises(IndexError):
        tune(tmp_path, epochs_before_the_stop)
    *weights, curve = tune(tmp_path, 4 - epochs_before_the_stop)
    *expected, expected_curve = tune()
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)
    assert curve == expected_curve
