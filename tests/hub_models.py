"""Whole models of transformers, tiny and random, saved with their processors."""

import pytest
import torch

WORDS = "[pad] [unk] <image> a photo depicts red blue circle square star dog cat runs sits [end]"
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL |= {"intermediate_size": 16}
VISION = {**SMALL, "image_size": 32, "patch_size": 16}
TEXT = {**SMALL, "vocab_size": 16, "max_position_embeddings": 64}
TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 15}
CHAT = "{% for part in messages[0].content %}{{ part.text or '<image>' }} {% endfor %}"


def save_model(kind, folder, seed=0):
    """`kind` is bert, clip, siglip, blip (which takes no instructions) or llava (which does)."""
    hf = pytest.importorskip("transformers", reason="needs the extra `hf`")
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    words = Tokenizer(models.WordLevel({w: n for n, w in enumerate(WORDS.split())}, "[unk]"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if kind != "llava":
        marks = [("[unk]", 1), ("[end]", 15)]
        words.post_processor = processors.TemplateProcessing("[unk] $A [end]", None, marks)
    special = {"pad_token": "[pad]", "eos_token": "[end]", "extra_special_tokens": ["<image>"]}
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, unk_token="[unk]", **special)
    pixels = hf.SiglipImageProcessor(size={"height": 32, "width": 32})
    torch.manual_seed(seed)
    if kind == "bert":
        network, processor = hf.BertModel(hf.BertConfig(**TEXT)), tokenizer
    elif kind == "llava":
        text = hf.LlamaConfig(**TEXT, initializer_range=1.0)
        config = hf.LlavaConfig(
            vision_config=hf.CLIPVisionConfig(**VISION), text_config=text, image_token_index=2
        )
        network = hf.LlavaForConditionalGeneration(config)
        options = {"patch_size": 16, "num_additional_image_tokens": 1, "chat_template": CHAT}
        processor = hf.LlavaProcessor(
            pixels, tokenizer, vision_feature_select_strategy="default", **options
        )
    else:
        name = {"clip": "CLIP", "siglip": "Siglip", "blip": "Blip"}[kind]
        text = TEXT | {"sep_token_id": 15} if kind == "blip" else TEXT
        config = getattr(hf, f"{name}Config")(text_config=text, vision_config=VISION)
        network = getattr(hf, name + ("ForConditionalGeneration" if kind == "blip" else "Model"))(
            config
        )
        processor = getattr(hf, f"{name}Processor")(pixels, tokenizer)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network.eval(), processor
