"""What the card of a tuned vision-language model says beyond that of any captioner."""

import json

from captionbench.decoders.model import CaptionModel
from captionbench.decoders.pretrained.dialogue import Dialogue
from captionbench.encoders.image_tokens import takes_any_size
from captionbench.encoders.registry import HUB_PREFIX
from captionbench.features.records import is_of_a_file

LIMITS = (
    "It is a vision-language model, tuned to caption photos in the way of its training data. It "
    "repeats any bias in those captions and in its base model, and may name things that are not "
    "in a photo."
)
FITTINGS = {
    "squash": "photo.resize({square})",
    "crop": "ImageOps.fit(photo, {square})",
    "pad": "ImageOps.pad(photo, {square}, color={neutral})",
}


def front_matter(model: CaptionModel) -> str:
    """As Hugging Face's hub reads it."""
    record, lines = model.feature_record, ["library_name: transformers"]
    lines.append("pipeline_tag: image-text-to-text")
    if not is_of_a_file(record):
        lines.append(f"base_model: {json.dumps(record['encoder'].removeprefix(HUB_PREFIX))}")
    return "\n".join(["---", *lines, "---"])


def use_with_transformers(model: CaptionModel) -> list[str]:
    dialogue = model.decoder.tokenizer
    assert isinstance(dialogue, Dialogue)
    text = (
        "It is also an ordinary folder of transformers, which needs no captionbench. Its processor "
        "and its generation settings are those that were scored; give it this prompt and no other. "
        "`adapter/` has the same tuning as an adapter for PEFT."
    )
    if "scales" in model.feature_record:
        text += " It was trained on deep photos scaled to 8 bits, which only captionbench repeats."
    fitting, prompt = _fitting(model, dialogue), json.dumps(dialogue.prompt, ensure_ascii=False)
    if dialogue.is_chat:
        asking = [
            f'parts = [{{"type": "image", "image": photo}}, {{"type": "text", "text": {prompt}}}]',
            'answer = captioner(text=[{"role": "user", "content": parts}], return_full_text=False)',
        ]
    else:
        whole = f"{json.dumps(dialogue.processor.image_token)} + {prompt}"
        asking = [f"answer = captioner(images=photo, text={whole}, return_full_text=False)"]
    code = [
        "from PIL import Image, ImageOps",
        "from transformers import pipeline",
        "",
        'captioner = pipeline("image-text-to-text", model="THIS_FOLDER")',
        'photo = ImageOps.exif_transpose(Image.open("photo.jpg")).convert("RGB")',
        *([f"photo = {fitting}  # as in training; its processor cannot"] if fitting else []),
        *asking,
        'print(answer[0]["generated_text"].strip())',
    ]
    return [text, "\n".join(["```python", *code, "```"])]


def _fitting(model: CaptionModel, dialogue: Dialogue) -> str:
    """The code that makes a photo the square of training, unless its processor does that."""
    own = model.feature_record["preprocessing"]
    if own["resize"] == "squash" and not takes_any_size(dialogue.processor.image_processor):
        return ""
    neutral = tuple(round(255 * channel) for channel in own["mean"])
    return FITTINGS[own["resize"]].format(square=(own["size"],) * 2, neutral=neutral)
