"""The options of `score` and `compare`, and their check, which Python does not make."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from captionbench.core.errors import UserError, did_you_mean
from captionbench.core.settings import Tokenizer
from captionbench.core.storage import checked_path

AnyPath = str | os.PathLike[str]
_PATHS = ("corenlp", "spice_cache", "plugins", "photos", "per_image")
_LISTS = ("metrics", "plugins", "caption_column")


class Options(TypedDict, total=False):
    """As the commands' flags. `photos` is their folder, for the metrics that ask for them.

    The columns, or paths into records, are those of the references' file and of the results' files.
    """

    metrics: str | Iterable[str] | None
    spice: Literal["spacy", "official", "none"]
    tokenizer: Literal["auto"] | Tokenizer
    corenlp: AnyPath
    spice_cache: AnyPath
    plugins: AnyPath | Iterable[AnyPath]
    photos: AnyPath | None
    image_column: str | None
    caption_column: str | Iterable[str] | None
    result_image_column: str | None
    result_column: str | None


def checked(options: Mapping[str, Any]) -> Any:
    """As `Options`, with a list wherever one may be. `None` stands for the default."""
    for name in options.keys() - Options.__annotations__.keys():
        raise UserError(
            f"There is no option '{name}'. {did_you_mean(name, Options.__annotations__)}"
        )
    return {name: _whole(name, value) for name, value in options.items() if value is not None}


def as_text(name: str, value: object) -> str:
    if name in _PATHS and isinstance(value, str | os.PathLike):
        checked_path(value)
        return os.fsdecode(value)
    if isinstance(value, str) or (name.endswith("_column") and type(value) is int):
        return str(value)
    wanted = "a path" if name in _PATHS else "a name as text"
    or_list = ", or a list of such" if name in _LISTS else ""
    raise UserError(f"{name} cannot be {value!r}. Give {wanted}{or_list}, or leave it out.")


def _whole(name: str, value: object) -> str | list[str]:
    if name not in _LISTS:
        return as_text(name, value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [as_text(name, item) for item in value]
    return [text] if (text := as_text(name, value)) else []
