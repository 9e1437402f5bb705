"""The `data` section of the parameters."""

from dataclasses import dataclass
from typing import Annotated, Literal

from captionbench.core.settings import Auto, Between, Problems, Tokenizer
from captionbench.datasets.limits import CAPTION_WORDS

DEMO_DIR = "data/demo"
AUTO_FOLDS, MOST_FOLDS = 5, 20
LEAST_UNITS_TO_FOLD = 20
Names = str | tuple[str, ...]


@dataclass(frozen=True)
class DataSettings:
    dir: str = DEMO_DIR
    min_word_count: Annotated[int | Auto, Between(1, 10_000)] = "auto"
    max_caption_words: Annotated[int | Auto, Between(1, CAPTION_WORDS)] = "auto"
    skip_bad_images: bool = False
    letters_only: bool = False
    limit: int | Literal["all"] | tuple[int, ...] = "all"
    annotations: Names = "auto"
    image_column: str = "auto"
    caption_columns: Names = "auto"
    splits: str = "auto"
    group: str | None = "auto"
    tokenizer: Tokenizer | Auto = "auto"
    folds: int | Literal["auto", "none"] | None = "auto"
    stratify: str | None = "none"
    slices: Names | None = "auto"

    def __post_init__(self) -> None:
        problems = Problems()
        if not self.dir.strip():
            problems.append("data.dir is empty. Set it to a folder with images and captions.")
        if isinstance(self.limit, tuple) and (len(self.limit) != 3 or min(self.limit) < 2):
            problems.append(
                f"data.limit is {list(self.limit)}. Give three numbers of 2 or more, for the "
                "training, validation and test images."
            )
        if isinstance(self.limit, int) and self.limit < 10:
            problems.append(f"data.limit is {self.limit}. Set it to 10 or more images, or to all.")
        if isinstance(self.folds, int) and not 2 <= self.folds <= MOST_FOLDS:
            problems.append(
                f"data.folds is {self.folds}. Set it to 2 to {MOST_FOLDS}, auto or none."
            )
        problems.refuse()

    @property
    def annotation_files(self) -> list[str]:
        return _listed(self.annotations)

    @property
    def caption_column_names(self) -> list[str]:
        return _listed(self.caption_columns)

    @property
    def own_splits(self) -> bool:
        return self.splits != "hash"

    @property
    def split_column(self) -> str:
        return "" if self.splits in ("auto", "hash") else self.splits

    @property
    def group_column(self) -> str:
        return "" if self.group in (None, "none", "auto") else str(self.group)

    @property
    def fold_count(self) -> int:
        """0 unless a number is given."""
        return self.folds if isinstance(self.folds, int) else 0

    @property
    def stratum_column(self) -> str:
        return "" if self.stratify in (None, "none") else str(self.stratify)

    @property
    def slice_columns(self) -> list[str]:
        return [] if self.slices in (None, "none") else _listed(self.slices or ())

    @property
    def label_columns(self) -> list[str]:
        return [*filter(None, [self.stratum_column]), *self.slice_columns]


def _listed(names: Names) -> list[str]:
    """Empty for `auto`."""
    return [name for name in ([names] if isinstance(names, str) else names) if name != "auto"]
