"""Families of transformers whose map of the photo is not simply their output, tiny and random."""

import logging

import pytest
import torch
from PIL import Image

from captionbench import UserError
from captionbench.encoders.corners import corner_changes
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings

hf = pytest.importorskip("transformers", reason="needs the extra `hf`")

SIZE, WIDTH = 64, 16
SMALL = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL |= {"intermediate_size": 16}
VIT = {**SMALL, "image_size": SIZE, "patch_size": 16}
TEXT = {**SMALL, "vocab_size": 200}
LANGUAGE = {**TEXT, "num_key_value_heads": 2, "head_dim": 8}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 8, 16], "depths": [1, 1, 1]}
DETR = {"d_model": WIDTH, "num_queries": 9, "encoder_layers": 1, "decoder_layers": 1}
DETR |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
DETR |= {"backbone": None, "use_timm_backbone": False, "use_pretrained_backbone": False}
HIERA = {"embed_dim": 4, "depths": [1, 1, 1], "num_heads": [1, 1, 1], "num_query_pool": 2}
HIERA |= {"masked_unit_size": [4, 4], "masked_unit_attention": [True, False, False]}


def hidden(tower, skipped=0):
    """The last hidden state of a part of the model, without its first tokens."""
    return lambda model, images: model.get_submodule(tower)(images).last_hidden_state[:, skipped:]


# The model, and where its own library has its 4 × 4 patches.
FAMILIES = {
    "dinov3": (
        lambda: hf.DINOv3ViTModel(hf.DINOv3ViTConfig(**VIT, num_register_tokens=4)),
        hidden("", 5),
    ),
    "hiera": (
        lambda: hf.HieraModel(hf.HieraConfig(**HIERA, image_size=[SIZE, SIZE])),
        lambda model, x: (
            model(x, output_hidden_states=True).reshaped_hidden_states[-1].flatten(1, 2)
        ),
    ),
    "detr": (
        lambda: hf.DetrForObjectDetection(
            hf.DetrConfig(**DETR, backbone_config=hf.ResNetConfig(**RESNET))
        ),
        lambda model, x: model(x).encoder_last_hidden_state,
    ),
    "yolos": (
        lambda: hf.YolosForObjectDetection(
            hf.YolosConfig(**VIT | {"image_size": [SIZE, SIZE]}, num_detection_tokens=9)
        ),
        lambda model, x: model(x).last_hidden_state[:, 1:17],
    ),
    "siglip": (
        lambda: hf.SiglipModel(hf.SiglipConfig(vision_config=VIT, text_config=TEXT)),
        hidden("vision_model"),
    ),
    "llava": (
        lambda: hf.LlavaForConditionalGeneration(
            hf.LlavaConfig(
                vision_config=hf.CLIPVisionConfig(**VIT), text_config=hf.LlamaConfig(**LANGUAGE)
            )
        ),
        hidden("model.vision_tower", 1),
    ),
    "paligemma": (
        lambda: hf.PaliGemmaForConditionalGeneration(
            hf.PaliGemmaConfig(
                vision_config=hf.SiglipVisionConfig(**VIT, vision_use_head=False),
                text_config=hf.GemmaConfig(**LANGUAGE),
                projection_dim=WIDTH,
            )
        ),
        hidden("model.vision_tower"),
    ),
    "git": (
        lambda: hf.GitForCausalLM(hf.GitConfig(vision_config=VIT, **TEXT)),
        hidden("git.image_encoder", 1),
    ),
    "smolvlm": (
        lambda: hf.SmolVLMForConditionalGeneration(
            hf.SmolVLMConfig(vision_config=VIT, text_config=LANGUAGE)
        ),
        hidden("model.vision_model"),
    ),
    "encoder-decoder": (
        lambda: hf.VisionEncoderDecoderModel(
            hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
                hf.ViTConfig(**VIT), hf.BertConfig(**TEXT)
            )
        ),
        hidden("encoder", 1),
    ),
    "blip": (
        lambda: hf.BlipForConditionalGeneration(
            hf.BlipConfig(vision_config=VIT | {"initializer_range": 0.02}, text_config=TEXT)
        ),
        hidden("vision_model", 1),
    ),
}
NO_ENCODERS = {
    "not an image encoder": lambda: hf.BertModel(hf.BertConfig(**TEXT)),
    "hides random patches": lambda: hf.ViTMAEModel(hf.ViTMAEConfig(**VIT)),
}


def saved(folder, make):
    torch.manual_seed(0)
    model = make().eval()
    for part in (model, hf.ViTImageProcessor(size={"height": SIZE, "width": SIZE})):
        part.save_pretrained(folder)
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_the_regions_are_the_patches_of_the_vision_tower(tmp_path, family, caplog, monkeypatch):
    make, patches_of = FAMILIES[family]
    model = saved(tmp_path, make)
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    caplog.clear()
    encoder = load_encoder("hf:org/x", ExtractSettings(str(tmp_path)))
    assert not caplog.records

    pixels = encoder.preprocessing.load(Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 20))
    regions, *_ = FastEncoder(encoder, pixels[None], torch.device("cpu"), "fp32")(pixels[None])
    with torch.no_grad():
        expected = patches_of(model, encoder.preprocessing.normalise(pixels[None]))
    assert regions.shape == (1, 16, WIDTH)
    torch.testing.assert_close(regions, expected, atol=1e-4, rtol=1e-3)
    assert corner_changes(encoder, pixels, torch.device("cpu")).argmax(1).tolist() == [0, 1, 2, 3]

    again = load_encoder("hf:org/x", ExtractSettings(str(encoder.backbone.save(tmp_path / "copy"))))
    torch.testing.assert_close(again.backbone.state_dict(), encoder.backbone.state_dict())
    assert again.record["parameters"] == encoder.record["parameters"] <= model.num_parameters()


def test_a_language_model_is_neither_kept_nor_counted(tmp_path):
    model = saved(tmp_path, FAMILIES["llava"][0]).model
    encoder = load_encoder("hf:org/x", ExtractSettings(str(tmp_path)))
    kept = sum(tensor.numel() for tensor in encoder.backbone.parameters())
    connector = sum(tensor.numel() for tensor in model.multi_modal_projector.parameters())
    assert kept - connector == encoder.record["parameters"] == model.vision_tower.num_parameters()


@pytest.mark.parametrize("cause", NO_ENCODERS)
def test_a_model_without_a_map_is_refused_with_the_cause(tmp_path, cause):
    saved(tmp_path, NO_ENCODERS[cause])
    with pytest.raises(UserError, match=f"cannot serve as an encoder: .*{cause}"):
        load_encoder("hf:org/x", ExtractSettings(str(tmp_path)))
