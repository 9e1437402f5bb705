"""A photo, the prompt and a caption as a model's own processor would write them."""

from collections.abc import Iterable
from typing import Any

from PIL import Image

from captionbench.core.errors import UserError

ANSWER = "Answer"


class Dialogue:
    """It is the decoder's tokenizer. A caption keeps its case, its punctuation and its language."""

    def __init__(self, processor: Any, prompt: str, size: int) -> None:
        self.processor, self.prompt, self.size = processor, prompt, size
        self._tokenizer = processor.tokenizer
        marks = {n: t.content for n, t in self._tokenizer.added_tokens_decoder.items() if t.special}
        if found := [mark for mark in marks.values() if mark in prompt]:
            raise UserError(
                f"model.prompt holds {found[0]}, which the model reads as a mark of its own. "
                "Leave it out: the photo and the marks of the chat are added for you."
            )
        self._lead, closing = self._around_an_answer()
        ends = (number for number in self._numbers(closing, as_text=False) if number in marks)
        self.end: int = next(ends, self._tokenizer.eos_token_id)

    @property
    def is_chat(self) -> bool:
        return bool(getattr(self.processor, "chat_template", None))

    def question(self, photo: Image.Image | None = None) -> Any:
        """The model's inputs up to the caption. All but their pixels are the same for any photo."""
        photo = photo or Image.new("RGB", (self.size, self.size), "white")
        if self.is_chat:
            options = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
            return self.processor.apply_chat_template(
                self._asked(photo), add_generation_prompt=True, **options
            )
        text = self.processor.image_token + self.prompt
        inputs = self.processor(images=[photo], text=[text], return_tensors="pt")
        inputs.pop("labels", None)
        return inputs

    def encode(self, caption: str) -> list[int]:
        return [*self._numbers(self._lead + caption, as_text=True), self.end]

    def decode(self, numbers: Iterable[int]) -> str:
        return " ".join(self._tokenizer.decode(list(numbers), skip_special_tokens=True).split())

    def __len__(self) -> int:
        return len(self._tokenizer)

    def _asked(self, photo: Image.Image | None = None) -> list[dict[str, Any]]:
        content = [{"type": "image", "image": photo}, {"type": "text", "text": self.prompt}]
        return [{"role": "user", "content": content}]

    def _around_an_answer(self) -> tuple[str, str]:
        """What the chat's form puts between the question and an answer, and after the answer."""
        if not self.is_chat:
            return "", ""
        answered = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]}
        question = self.processor.apply_chat_template(self._asked(), add_generation_prompt=True)
        whole = self.processor.apply_chat_template([*self._asked(), answered])
        lead, found, closing = whole.removeprefix(question).rpartition(ANSWER)
        return (lead if lead.isspace() else "", closing if found else "")

    def _numbers(self, text: str, as_text: bool) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=as_text)
