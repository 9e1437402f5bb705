"""A vision-language model of transformers, tiny and random, saved with its processor."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

SIZE, WIDTH, WINDOW = 32, 32, 24
MARKS = ["<pad>", "<bos>", "<eos>", "<turn>", "<image>", "<boi>", "<eoi>", "<video>"]
MARKS += ["<fake_token_around_image>", "<end_of_utterance>", "<global-img>"]
PAD, BOS, EOS, TURN, IMAGE, BOI, EOI, VIDEO = range(8)
SMALL = {"hidden_size": WIDTH, "intermediate_size": 48, "num_attention_heads": 4}
VISION = {**SMALL, "num_hidden_layers": 2, "image_size": SIZE, "patch_size": 8}
TEXT: dict[str, Any] = {
    **SMALL,
    "num_hidden_layers": 2,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,
}
TEXT |= {"pad_token_id": PAD, "bos_token_id": BOS, "eos_token_id": EOS}


def chat(image: str) -> str:
    return (
        "{% for turn in messages %}{{ turn.role }}:{% for part in turn.content %}"
        f"{{% if part.type == 'image' %}}{image}{{% else %}} {{{{ part.text }}}}{{% endif %}}"
        "{% endfor %}<turn>{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
    )


def smolvlm(hf: Any, tokenizer: Any, text: dict[str, Any]) -> tuple[Any, Any]:
    """The classes of the published SmolVLM, whose processor cuts a photo into tiles."""
    config = hf.Idefics3Config(
        vision_config=VISION, text_config=text, image_token_id=IMAGE, pad_token_id=PAD
    )
    sizes = {"size": {"longest_edge": 4 * SIZE}, "max_image_size": {"longest_edge": SIZE}}
    pixels = hf.Idefics3ImageProcessor(**sizes)
    options = {"image_seq_len": 4, "chat_template": chat("<image>")}
    return config, hf.Idefics3Processor(pixels, tokenizer, **options)


def save_tiny_model(
    folder: Path, family: Callable[..., tuple[Any, Any]] = smolvlm, **text: Any
) -> Path:
    """Its tokenizer spells in bytes. `text` changes the language model's configuration."""
    import transformers as hf

    tokenizer = _tokenizer(hf)
    text = {**TEXT, "vocab_size": len(tokenizer) + 5, **text}
    config, processor = family(hf, tokenizer, text)
    torch.manual_seed(0)
    network = hf.AutoModelForImageTextToText.from_config(config)
    with torch.no_grad():
        for name, weights in network.named_parameters():
            if "projector" in name or "connector" in name or "merger.mlp" in name:
                weights.normal_(std=0.2)  # Some start as zeros, which would hide the photo.
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def _tokenizer(hf: Any) -> Any:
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
