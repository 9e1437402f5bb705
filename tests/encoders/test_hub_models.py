"""Tiny transformers models, saved as the hub lays them out."""

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from captionbench import UserError
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings

hf = pytest.importorskip("transformers", reason="needs the extra `hf`")

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = {**SMALL, "image_size": 32, "patch_size": 16, "intermediate_size": 16}
MODELS = {
    "vit": lambda: hf.ViTForImageClassification(hf.ViTConfig(**VIT)),
    "registers": lambda: hf.Dinov2WithRegistersModel(hf.Dinov2WithRegistersConfig(**VIT)),
    "clip": lambda: hf.CLIPModel(hf.CLIPConfig(vision_config=VIT, text_config=SMALL)),
    "resnet": lambda: hf.ResNetForImageClassification(
        hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 16], depths=[1, 1, 1])
    ),
}


def save(folder, kind):
    torch.manual_seed(0)
    model = MODELS[kind]().eval()
    processor = hf.ViTImageProcessor(
        size={"height": 32, "width": 32}, image_mean=[0.1, 0.2, 0.3], image_std=[0.5, 0.4, 0.2]
    )
    for part in (model, processor):
        part.save_pretrained(folder / "org" / kind)
    return model, processor


@pytest.mark.parametrize("kind", MODELS)
def test_features_are_those_of_the_models_own_processor_and_patches(tmp_path, kind):
    model, processor = save(tmp_path, kind)
    photo = Image.effect_noise((32, 32), 80).convert("RGB")
    photo.save(tmp_path / "photo.png")
    tower = model.vision_model if kind == "clip" else model.base_model
    output = tower(**processor(images=photo, return_tensors="pt"))
    hidden = output.last_hidden_state

    encoder = load_encoder(f"hf:org/{kind}", ExtractSettings(str(tmp_path)))
    pixels = encoder.preprocessing.load(tmp_path / "photo.png")[None]
    regions, pooled = FastEncoder(encoder, pixels, torch.device("cpu"), "fp32")(pixels)
    close = {"atol": 1e-4, "rtol": 1e-3}
    patches = hidden.flatten(2).mT if kind == "resnet" else hidden[:, -4:]
    torch.testing.assert_close(regions, patches, **close)
    read_by_head = hidden[:, 0] if kind == "vit" else output.pooler_output.flatten(1)
    torch.testing.assert_close(pooled, read_by_head, **close)
    counted = tower if kind == "clip" else model
    assert encoder.record["parameters"] == sum(part.numel() for part in counted.parameters())

    again = load_encoder("hf:org/x", ExtractSettings(str(encoder.backbone.save(tmp_path / "copy"))))
    torch.testing.assert_close(again.backbone.state_dict(), encoder.backbone.state_dict())


def test_another_size_gives_more_regions(tmp_path):
    save(tmp_path, "vit")
    encoder = load_encoder("hf:org/vit", ExtractSettings(str(tmp_path), size=64))
    assert encoder.backbone(torch.zeros(1, 3, 64, 64))[0].shape == (1, 16, 16)


def test_missing_tensors_are_not_made_up(tmp_path):
    save(tmp_path, "vit")
    file = tmp_path / "org/vit/model.safetensors"
    save_file({k: v for k, v in load_file(file).items() if "cls_token" not in k}, file)
    with pytest.raises(UserError, match=r"does not hold weights for hf:org/vit.*cls_token"):
        load_encoder("hf:org/vit", ExtractSettings(str(tmp_path)))
    with pytest.raises(UserError, match=r"Save the files of https://huggingface.co/org/other"):
        load_encoder("hf:org/other", ExtractSettings(str(tmp_path)))
