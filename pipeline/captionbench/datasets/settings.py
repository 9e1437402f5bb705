"""The `data` section of the parameters."""

from dataclasses import dataclass
from typing import Literal

from captionbench.errors import UserError
from captionbench.settings import Auto, check_range

DEMO_DIR = "data/demo"


@dataclass(frozen=True)
class DataSettings:
    dir: str = DEMO_DIR
    min_word_count: int | Auto = "auto"
    max_caption_words: int | Auto = "auto"
    skip_bad_images: bool = False
    letters_only: bool = False
    limit: int | Literal["all"] = "all"

    def __post_init__(self) -> None:
        if not self.dir.strip():
            raise UserError("data.dir is empty. Set it to a folder with images and captions.")
        check_range("data.min_word_count", self.min_word_count, 1, 10_000)
        check_range("data.max_caption_words", self.max_caption_words, 1, 1000)
        if self.limit != "all" and self.limit < 10:
            raise UserError(f"data.limit is {self.limit}. Set it to 10 or more images, or to all.")
