"""Vision-language models of transformers, tiny and random, saved with their processors."""

import pytest
import torch

SIZE, WIDTH, WINDOW = 32, 32, 24
MARKS = ["<pad>", "<bos>", "<eos>", "<turn>", "<image>", "<boi>", "<eoi>", "<video>"]
MARKS += ["<fake_token_around_image>", "<end_of_utterance>", "<global-img>"]
PAD, BOS, EOS, TURN, IMAGE, BOI, EOI, VIDEO = range(8)
SMALL = {"hidden_size": WIDTH, "intermediate_size": 48, "num_attention_heads": 4}
VISION = {**SMALL, "num_hidden_layers": 2, "image_size": SIZE, "patch_size": 8}
TEXT = {**SMALL, "num_hidden_layers": 2, "num_key_value_heads": 2, "initializer_range": 0.2}
TEXT |= {"pad_token_id": PAD, "bos_token_id": BOS, "eos_token_id": EOS}
FAMILIES = ("smolvlm", "llava", "gemma3", "paligemma", "qwen2_vl", "qwen2_5_vl")


def chat(image):
    return (
        "{% for turn in messages %}{{ turn.role }}:{% for part in turn.content %}"
        f"{{% if part.type == 'image' %}}{image}{{% else %}} {{{{ part.text }}}}{{% endif %}}"
        "{% endfor %}<turn>{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
    )


def save_language_model(family, folder, **text):
    """Its tokenizer spells in bytes. `text` changes the language model's configuration."""
    hf = pytest.importorskip("transformers", reason="needs the extra `hf`")
    pytest.importorskip("peft", reason="needs the extra `hf`")
    tokenizer = _tokenizer(hf)
    text = {**TEXT, "vocab_size": len(tokenizer) + 5, **text}
    config, processor = globals()[f"_{family}"](hf, tokenizer, text)
    torch.manual_seed(0)
    network = hf.AutoModelForImageTextToText.from_config(config)
    with torch.no_grad():
        for name, weights in network.named_parameters():
            if "projector" in name or "connector" in name or "merger.mlp" in name:
                weights.normal_(std=0.2)  # Some start as zeros, which would hide the photo.
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def _tokenizer(hf):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    entries = [*MARKS, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    spelling = Tokenizer(models.BPE({entry: n for n, entry in enumerate(entries)}, []))
    spelling.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    spelling.decoder = decoders.ByteLevel()
    spelling.add_special_tokens(MARKS)
    named = {f"{name}_token": f"<{name}>" for name in ("image", "boi", "eoi", "video")}
    usual = {f"{name}_token": f"<{name}>" for name in ("pad", "bos", "eos")}
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=spelling, extra_special_tokens=named, **usual
    )


def _smolvlm(hf, tokenizer, text):
    """The classes of the published SmolVLM, whose processor cuts a photo into tiles."""
    config = hf.Idefics3Config(
        vision_config=VISION, text_config=text, image_token_id=IMAGE, pad_token_id=PAD
    )
    sizes = {"size": {"longest_edge": 4 * SIZE}, "max_image_size": {"longest_edge": SIZE}}
    pixels = hf.Idefics3ImageProcessor(**sizes)
    options = {"image_seq_len": 4, "chat_template": chat("<image>")}
    return config, hf.Idefics3Processor(pixels, tokenizer, **options)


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
