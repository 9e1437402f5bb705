"""Whether `lora` can tune a model here, found out before its photos are extracted."""

import psutil
import torch
from PIL import Image

from captionbench.core.errors import UserError
from captionbench.core.hardware import DTYPES, autocast, pick_precision
from captionbench.decoders.pretrained.dialogue import Dialogue
from captionbench.decoders.pretrained.language_model import LanguageModel
from captionbench.decoders.pretrained.source import Source
from captionbench.decoders.settings import LoraSettings
from captionbench.encoders.loading import Encoder

BYTES_OF_A_BATCH = 3e9
TOKENS_TO_COMPARE = 4
# Of the logits' difference to their spread. The whole model runs its tower in this precision too.
TOLERANCE = {"fp32": 0.01, "fp16": 0.1, "bf16": 0.15}


def check_memory(source: Source, device: torch.device) -> None:
    """From its configuration alone, so before its weights are downloaded."""
    precision, count = pick_precision(device), source.outline().num_parameters()
    weights = count * DTYPES[precision].itemsize
    needed = weights + min(BYTES_OF_A_BATCH, 6 * weights)
    if device.type == "cuda":
        present, where = torch.cuda.get_device_properties(device).total_memory, "the GPU"
    else:
        present, where = psutil.virtual_memory().total, "this machine"
    if needed > present:
        raise UserError(
            f"{source.name} has {count / 1e9:.1f} billion parameters, so tuning it in {precision} "
            f"needs about {needed / 1e9:.0f} GB of memory, and {where} has {present / 1e9:.0f} GB. "
            "Its weights were not downloaded. Choose a smaller model, or a larger machine."
        )


@torch.no_grad()
def check_family(source: Source, encoder: Encoder, device: torch.device) -> None:
    """That the cached tokens and packed captions give what the whole model gives for a photo."""
    precision, size = pick_precision(device), encoder.preprocessing.size
    photo, network = drawn_photos(size)[0], source.network(DTYPES[precision]).to(device)
    with autocast(device, precision):
        tokens = image_tokens_of(encoder, [photo]).to(device)
    with source.explaining_failure():
        dialogue = Dialogue(source.processor(size), LoraSettings.prompt, size)
        own = network.generate(
            **dialogue.question(photo).to(device, network.dtype),
            max_new_tokens=TOKENS_TO_COMPARE,
            output_logits=True,
            return_dict_in_generate=True,
        )
        due = torch.cat(own.logits)
        both = [[dialogue.encode("A first caption."), own.sequences[0, -len(due) :].tolist()]]
        found = LanguageModel(network, dialogue).predicted(tokens, both, lambda logits, _: logits)
    if not (found[-len(due) :] - due).std() <= TOLERANCE[precision] * due.std():
        raise source.unusable("its language model reads more of a photo than its image tokens")


def drawn_photos(size: int) -> list[Image.Image]:
    """Two squares that need no resizing, which libraries do in slightly different ways."""
    shape = Image.effect_mandelbrot((size, size), (-2, -1, 1, 1), 20)
    ramp, disc = (
        fill("L").resize(shape.size) for fill in (Image.linear_gradient, Image.radial_gradient)
    )
    return [Image.merge("RGB", bands) for bands in ((shape, ramp, disc), (disc, disc, ramp))]


def image_tokens_of(encoder: Encoder, photos: list[Image.Image]) -> torch.Tensor:
    pixels = torch.stack([encoder.preprocessing.load(photo) for photo in photos])
    device = next(encoder.backbone.parameters()).device
    return encoder.backbone(encoder.preprocessing.normalise(pixels.to(device)))[2].cpu()
