"""A variant that imports its features. Apart from `importing`, so that checking it is quick."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

from captionbench.core.errors import UserError
from captionbench.core.settings import Between


@dataclass(frozen=True)
class ImportSettings:
    features: str
    ids: str | None = None
    parameters: Annotated[int | None, Between(1, 1e13)] = None

    def located(self, resolve: Callable[[str], Path]) -> Self:
        """With its paths made absolute."""
        ids = self.ids and str(resolve(self.ids))
        return replace(self, features=str(resolve(self.features)), ids=ids)

    def ids_file(self) -> Path | None:
        """The list of image names. By default, it lies beside the features."""
        if self.ids is not None:
            return Path(self.ids)
        beside = Path(self.features).with_suffix(".txt")
        return beside if beside.is_file() and not Path(self.features).is_dir() else None

    def files(self) -> list[Path]:
        """All that is read."""
        source = Path(self.features)
        named = [source, *filter(None, [self.ids_file()])]
        if absent := [path for path in named if not path.exists()]:
            raise UserError(f"A variant imports {absent[0]}, which does not exist. Check its path.")
        return sorted(source.rglob("*.npy")) if source.is_dir() else named
