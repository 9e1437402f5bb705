"""Captions from a Hugging Face model that was trained elsewhere."""

from pathlib import Path
from typing import Any

import torch

from captionbench.captioning.outside import ReadyMade
from captionbench.core.hardware import DTYPES, pick_device
from captionbench.core.hub import cause_of, quiet_transformers
from captionbench.core.transformers_model import TransformersModel
from captionbench.datasets.markup import bare_caption
from captionbench.datasets.photos import open_photo

CHAT_PROMPT = "Describe this photo in one short sentence."
LEAST_SIDE = 2048  # A larger JPEG is decoded at reduced size.


class ReadyCaptioner:
    """It searches greedily, and one photo at a time, so that no caption depends on another."""

    def __init__(
        self, checkpoint: TransformersModel, row: ReadyMade, device: str, precision: str
    ) -> None:
        self._checkpoint, self._row = checkpoint, row
        network, self._processor = checkpoint.load("AutoModelForImageTextToText")
        self.device = pick_device(device)
        self._network = network.to(self.device, DTYPES[precision])
        self.parameters: int = network.num_parameters()
        self._is_chat = bool(getattr(self._processor, "chat_template", None))
        # A model that takes no instructions goes on from the prompt, as the start of its caption.
        default = CHAT_PROMPT if self._is_chat else ""
        self.prompt = default if row.prompt is None else row.prompt

    def caption(self, photo: Path) -> str:
        image = open_photo(photo, LEAST_SIDE)
        try:
            with quiet_transformers(), torch.inference_mode():
                inputs = self._inputs(image).to(self.device, self._network.dtype)
                (tokens,) = self._network.generate(
                    **inputs, max_new_tokens=self._row.max_tokens, do_sample=False, num_beams=1
                )
        except Exception as error:  # Each model's code raises its own kinds.
            raise self._checkpoint.unusable(f"on {photo.name}, {cause_of(error)}") from error
        if self._is_chat and not self._network.config.is_encoder_decoder:
            tokens = tokens[inputs["input_ids"].shape[1] :]
        text = self._processor.decode(tokens, skip_special_tokens=True)
        return " ".join(bare_caption(text).split())

    def _inputs(self, image: Any) -> Any:
        text = self.prompt or None
        if self._is_chat:
            content = [{"type": "image"}, {"type": "text", "text": self.prompt}]
            text = self._processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
        return self._processor(
            images=[image], text=text, return_tensors="pt", **self._row.processor
        )
