"""Sides for a pretrained captioner, ours and those of transformers with PEFT.

The rounds count photos, but for the peer's training, which counts captions: it runs the whole
model for each caption in each epoch.
"""

from dataclasses import asdict, dataclass
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import captionbench as cb
from benchmarks.measuring import Round
from captionbench.core.hardware import DTYPES, pick_precision
from captionbench.core.process import tune_process
from captionbench.core.runtime import RuntimeSettings
from captionbench.core.settings import Auto
from captionbench.datasets.prepared import ImageFile
from captionbench.decoders.pretrained.adapters import with_adapters
from captionbench.decoders.pretrained.lora import Lora
from captionbench.decoders.pretrained.source import Source
from captionbench.decoders.registry import LORA, decoder_facts
from captionbench.decoders.settings import LoraSettings, ModelSettings
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import AskedPrecision
from captionbench.features.extraction import write_features
from captionbench.training.batching import Examples
from captionbench.training.objective import TeacherForcing
from captionbench.training.optimiser import Optimiser
from captionbench.training.recipe import DataSizes, choose_setup
from captionbench.training.settings import TrainSettings

SIZE_OF_THE_DATA = 500  # photos, for what `auto` makes of the batches
PEERS_BATCH, PEERS_BATCH_TO_CAPTION = 4, 16


@dataclass(frozen=True)
class Photos:
    """`captions` are by the id of each of `images`. `export` is a tuned model's folder."""

    root: Path
    scratch: Path
    device: torch.device
    encoder: str
    images: list[ImageFile]
    captions: dict[str, list[str]]
    export: Path | None

    @property
    def files(self) -> list[Path]:
        return [self.root / image.path for image in self.images]


def our_extraction(work: Photos, precision: AskedPrecision = "fastest") -> Round:
    tune_process()
    encoder, some = load_encoder(work.encoder), work.images[: len(work.images) // 4]
    sample = torch.stack([encoder.preprocessing.load(file) for file in work.files[:2]])
    fast = FastEncoder(encoder, sample, work.device, precision, openvino=True)
    print(f"The tower runs in {fast.precision}{' on OpenVINO' if fast.on_openvino else ''}.")

    def extract() -> int:
        write_features(encoder, fast, work.root, some, work.scratch / "ours.h5", RuntimeSettings())
        return len(some)

    return extract


def our_epoch(per_photo: int, work: Photos, full_gradient: bool | Auto = "auto") -> Round:
    """Without validation, which the peer has not either. A round is some batches of an epoch."""
    tune_process()
    record, precision = load_encoder(work.encoder).record, pick_precision(work.device)
    tokens, width = record["image_tokens"]
    own = asdict(LoraSettings(full_gradient=full_gradient))
    sizes = DataSizes(SIZE_OF_THE_DATA, per_photo * SIZE_OF_THE_DATA, 0, {"tokens": width})
    facts = decoder_facts(LORA, own)
    setup = choose_setup(facts, ModelSettings(), TrainSettings(), own, sizes, precision)
    decoder = Lora(setup.config, Source.of(record), record["preprocessing"]["size"])
    decoder.to(work.device).set_precision(precision)
    captions = {image: texts[:per_photo] for image, texts in work.captions.items()}
    features = torch.randn(len(captions), tokens, width).half()
    examples = Examples(features, captions, decoder.tokenizer, work.device, sum)
    optimiser = Optimiser(decoder, setup.recipe, len(captions), precision == "fp16")
    losses = (
        loss
        for random in map(np.random.default_rng, count())
        for loss in TeacherForcing().losses(decoder, examples, setup.recipe, precision, random)
    )
    batches = examples.batch_count(setup.recipe.batch_images)

    def train() -> float:
        for loss in islice(losses, steps := max(1, batches // 3)):
            optimiser.step(loss.minimised)
        return len(captions) * steps / batches

    return train


def peers_training(work: Photos) -> Round:
    """With one tile, our rank and precision, and logits only for the captions."""
    tune_process()
    source, size = (
        Source.at(work.encoder, None, None),
        load_encoder(work.encoder).preprocessing.size,
    )
    network, processor = _whole_model(source.place, work.device, "eager"), source.processor(size)
    processor.tokenizer.padding_side = "right"
    with_adapters(network.requires_grad_(False), LoraSettings.lora_rank)
    optimiser = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad], fused=True)
    question = _asked(processor, work.files[:1], [""]).input_ids.shape[1] - 2
    pairs = cycle(zip(work.files, (texts[0] for texts in work.captions.values()), strict=True))

    def train() -> int:
        files, captions = zip(*islice(pairs, PEERS_BATCH), strict=True)
        inputs = _asked(processor, list(files), list(captions)).to(work.device, network.dtype)
        labels = inputs.input_ids.masked_fill(inputs.attention_mask == 0, -100)[:, question - 1 :]
        kept = {"logits_to_keep": labels.shape[1], "use_cache": False}
        network(**inputs, labels=labels, **kept).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return PEERS_BATCH

    return train


def our_captions(beam: int, work: Photos) -> Round:
    tune_process()
    assert work.export is not None
    captioner = cb.load(work.export, search=cb.CaptionSettings(beam), device=str(work.device))
    return lambda: len(captioner.caption(work.files))


def peers_captions(beam: int, work: Photos) -> Round:
    from transformers import AutoProcessor

    tune_process()
    network = _whole_model(str(work.export), work.device, "sdpa")
    processor, files = AutoProcessor.from_pretrained(work.export), cycle(work.files)

    def caption() -> int:
        inputs = _asked(processor, list(islice(files, PEERS_BATCH_TO_CAPTION)))
        written = network.generate(**inputs.to(work.device, network.dtype), num_beams=beam)
        return len(processor.batch_decode(written))

    return caption


def _whole_model(place: str, device: torch.device, tower: str) -> Any:
    """`tower` is the kind of attention that is fastest for it, at this batch, on a CPU in bf16."""
    from transformers import AutoModelForImageTextToText

    precision = pick_precision(device)
    fastest = {"vision_config": tower, "text_config": "eager"}
    attention = fastest if (device.type, precision) == ("cpu", "bf16") else "sdpa"
    options = {"dtype": DTYPES[precision], "attn_implementation": attention}
    return AutoModelForImageTextToText.from_pretrained(place, **options).to(device)


def _asked(processor: Any, files: list[Path], answers: list[str] | None = None) -> Any:
    parts = [{"type": "image"}, {"type": "text", "text": LoraSettings.prompt}]
    chat = [{"role": "user", "content": parts}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    texts = [f"{text} {own}{processor.tokenizer.eos_token}" for own in answers or ()]
    images = [[Image.open(file).convert("RGB")] for file in files]
    options = {"padding": True, "return_tensors": "pt"}
    return processor(images=images, text=texts or [text] * len(files), **options)
