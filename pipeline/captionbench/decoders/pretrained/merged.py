"""A tuned model as an ordinary folder of transformers, with its adapter added to its weights."""

import shutil
from pathlib import Path

import torch

from captionbench.core.errors import UserError
from captionbench.core.hub import from_pretrained
from captionbench.decoders.pretrained.adapters import ADAPTER, with_adapters
from captionbench.decoders.pretrained.dialogue import Dialogue
from captionbench.decoders.pretrained.lora import Lora
from captionbench.decoders.pretrained.search import generation_settings
from captionbench.decoders.pretrained.suitability import drawn_photos, image_tokens_of
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.loading import Encoder
from captionbench.encoders.registry import HUB_PREFIX

ADAPTER_FOLDER = "adapter"


def write_merged(folder: Path, decoder: Lora, search: CaptionSettings) -> None:
    """In fp32, since a small change to a weight in bf16 is rounded away."""
    from transformers import GenerationConfig

    source = decoder.source
    network = source.network(torch.float32)
    with source.explaining_failure(but=OSError):
        adapted = with_adapters(network, decoder.settings.lora_rank)
        network.load_state_dict(decoder.adapter_state(), strict=False)
        config = adapted.peft_config[ADAPTER]
        config.base_model_name_or_path = source.name.removeprefix(HUB_PREFIX)
        config.revision = source.revision
        adapted.save_pretrained(folder / ADAPTER_FOLDER, save_embedding_layers=False)
        (folder / ADAPTER_FOLDER / "README.md").unlink(missing_ok=True)  # a blank form
        merged = adapted.merge_and_unload()
        merged.generation_config = GenerationConfig(**generation_settings(search, decoder.limits))
        merged.save_pretrained(folder)
        source.processor(decoder.tokenizer.size).save_pretrained(folder)
    for file in folder.rglob("*.safetensors"):  # which only their owner may read
        shutil.copymode(folder / "config.json", file)


@torch.no_grad()
def check_merged(folder: Path, decoder: Lora, encoder: Encoder, search: CaptionSettings) -> None:
    """That transformers alone writes from the folder what the adapter writes here, both in fp32."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    size, source = decoder.tokenizer.size, decoder.source
    photos, exact = drawn_photos(size), Lora(decoder.config, source, size)
    exact.set_precision("fp32")
    exact.load_stored_state(decoder.stored_state())
    due = exact.search_captions(image_tokens_of(encoder, photos), search)
    del exact
    with source.explaining_failure():
        network = from_pretrained(AutoModelForImageTextToText, str(folder), None)
        processor = from_pretrained(AutoProcessor, str(folder), None)
        dialogue = Dialogue(processor, decoder.settings.prompt, size)
        for photo, own in zip(photos, due, strict=True):
            question = dialogue.question(photo)
            found = dialogue.decode(network.generate(**question)[0, question.input_ids.shape[1] :])
            if found != own.text:
                raise UserError(
                    f"The merged model writes {found!r} where its adapter writes {own.text!r}, so "
                    "nothing was exported. The trained model is unharmed, and `captionbench "
                    "caption` can use it. Try the export with a newer transformers and peft."
                )
