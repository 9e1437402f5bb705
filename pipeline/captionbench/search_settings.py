"""The `caption` section of the parameters. Apart from `search`, which imports torch."""

from dataclasses import dataclass

from captionbench.settings import check_range


@dataclass(frozen=True)
class CaptionSettings:
    beam: int = 3
    length_penalty: float = 1.0
    block_repeats: int = 0

    def __post_init__(self) -> None:
        check_range("caption.beam", self.beam, 1, 1000)
        check_range("caption.length_penalty", self.length_penalty, 0, 5)
        check_range("caption.block_repeats", self.block_repeats, 0, 100)
