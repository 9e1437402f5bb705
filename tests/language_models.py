"""Each family of vision-language models, tiny and random."""

import pytest

from benchmarks.tiny_model import (
    BOI,
    EOI,
    IMAGE,
    SIZE,
    VIDEO,
    VISION,
    WIDTH,
    WINDOW,
    chat,
    save_tiny_model,
    smolvlm,
)

FAMILIES = ("smolvlm", "llava", "gemma3", "paligemma", "qwen2_vl", "qwen2_5_vl")


def save_language_model(family, folder, **text):
    pytest.importorskip("transformers", reason="needs the extra `hf`")
    pytest.importorskip("peft", reason="needs the extra `hf`")
    return save_tiny_model(
        folder, smolvlm if family == "smolvlm" else globals()[f"_{family}"], **text
    )


def _llava(hf, tokenizer, text, name="Llava", **more):
    """Its processor crops."""
    parts = {"vision_config": hf.CLIPVisionConfig(**VISION), "text_config": hf.LlamaConfig(**text)}
    config = getattr(hf, f"{name}Config")(**parts, image_token_index=IMAGE, **more)
    kind = hf.LlavaNextImageProcessor if more else hf.CLIPImageProcessor
    pixels = kind(size={"shortest_edge": SIZE}, crop_size=SIZE, **more)
    options = {"patch_size": 8, "num_additional_image_tokens": 1, "chat_template": chat("<image>")}
    options["vision_feature_select_strategy"] = "default"
    return config, getattr(hf, f"{name}Processor")(pixels, tokenizer, **options)


def _llava_next(hf, tokenizer, text):
    """Its model needs the tiles."""
    return _llava(hf, tokenizer, text, "LlavaNext", image_grid_pinpoints=[[SIZE, 2 * SIZE]])


def _gemma3(hf, tokenizer, text):
    """Its image tokens see each other, and some layers see only a window."""
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": WINDOW}
    config = hf.Gemma3Config(
        vision_config=VISION | {"vision_use_head": False},
        text_config=text | layers | {"head_dim": 8},
        mm_tokens_per_image=4,
        image_token_index=IMAGE,
        boi_token_index=BOI,
        eoi_token_index=EOI,
    )
    pixels = hf.Gemma3ImageProcessor(size={"height": SIZE, "width": SIZE})
    options = {"image_seq_length": 4, "chat_template": chat("<boi>")}
    return config, hf.Gemma3Processor(pixels, tokenizer, **options)


def _paligemma(hf, tokenizer, text):
    """It has no chat, and all of its prefix sees all of it."""
    pixels = hf.SiglipImageProcessor(size={"height": SIZE, "width": SIZE})
    pixels.image_seq_length = 16
    processor = hf.PaliGemmaProcessor(pixels, tokenizer)
    text = text | {"head_dim": 8, "vocab_size": len(processor.tokenizer)}
    config = hf.PaliGemmaConfig(
        vision_config=hf.SiglipVisionConfig(**VISION, vision_use_head=False),
        text_config=hf.GemmaConfig(**text),
        image_token_index=IMAGE,
        projection_dim=WIDTH,
        hidden_size=WIDTH,
    )
    return config, processor


def _qwen2_vl(hf, tokenizer, text, name="Qwen2VL", **vision):
    """It takes photos of any size, and an image token's position has three axes."""
    vision = vision or {"embed_dim": WIDTH, "hidden_size": WIDTH}
    axes = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    config = getattr(hf, f"{name}Config")(
        vision_config={"depth": 1, "num_heads": 2, "patch_size": 4, **vision},
        text_config=text | {"rope_parameters": axes},
        image_token_id=IMAGE,
        video_token_id=VIDEO,
        vision_start_token_id=BOI,
        vision_end_token_id=EOI,
    )
    parts = hf.Qwen2VLImageProcessor(patch_size=4), tokenizer, hf.Qwen2VLVideoProcessor()
    return config, getattr(hf, f"{name}Processor")(*parts, chat_template=chat("<boi><image><eoi>"))


def _qwen2_5_vl(hf, tokenizer, text):
    vision = {"hidden_size": WIDTH, "out_hidden_size": WIDTH, "intermediate_size": 16}
    return _qwen2_vl(hf, tokenizer, text, "Qwen2_5_VL", **vision, window_size=16)
