"""Typed settings: frozen dataclasses, and how pydantic casts a user's values to their fields.

The classes are plain ones, so that a machine that only extracts and trains needs no pydantic.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from captionbench.core.errors import UserError, did_you_mean

Auto = Literal["auto"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Tokenizer = Literal["ptb", "words", "characters", "whitespace"]
Section = TypeVar("Section")


@dataclasses.dataclass(frozen=True)
class Between:
    """A setting's range, as in `epochs: Annotated[int | Auto, Between(1, 1000)]`."""

    least: float
    most: float


def check_range(name: str, value: float | Auto | None, least: float, most: float) -> None:
    if value is not None and value != "auto" and not least <= value <= most:
        raise UserError(f"{name} is {value}. Set it to a value from {least:.10g} to {most:.10g}.")


def check_ranges(settings: Any, section: str) -> None:
    """For a class that is also built without `parse_section`."""
    for field in dataclasses.fields(settings):
        _check_in_range(field.type, getattr(settings, field.name), f"{section}.{field.name}")


def _check_in_range(hint: Any, value: Any, name: str) -> None:
    for note in getattr(hint, "__metadata__", ()):
        if isinstance(note, Between):
            check_range(name, value, note.least, note.most)


class BadSettings(UserError):
    """One or more, each with its remedy."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        heading = [f"{len(self.problems)} settings are wrong:"] if len(self.problems) > 1 else []
        super().__init__("\n- ".join([*heading, *self.problems]))


class Problems(list[str]):
    """Gathers what is wrong, so that a user hears of it all at once."""

    @contextmanager
    def noted(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except UserError as error:
            found = error.problems if isinstance(error, BadSettings) else [str(error)]
            # A variant inherits the faults of the section that it changes.
            self.extend(prefix + problem for problem in found if problem not in self)

    def refuse(self) -> None:
        if self:
            raise BadSettings(self)


def check_keys(values: object, valid: Iterable[str], section: str = "") -> Mapping[str, Any]:
    """Return `values` once it is known to be a mapping with no key but the valid ones."""
    valid = list(valid)
    if not isinstance(values, Mapping):
        raise UserError(
            f"{section or 'The top level'} is {values!r}. "
            f"Make it a mapping with keys from: {', '.join(valid)}."
        )
    prefix = f"{section}." if section else ""
    names = [prefix + name for name in valid]
    unknown = (f"{prefix}{key}" for key in values if key not in valid)
    Problems(f"There is no setting '{key}'. {did_you_mean(key, names)}" for key in unknown).refuse()
    return values


def dotted(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by keys such as `train.epochs`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= dotted(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def parse_section(kind: type[Section], values: object, section: str) -> Section:
    """Build the settings class `kind` from a mapping, casting each value to its field's type."""
    hints = get_type_hints(kind, include_extras=True)
    names, problems, cast = field_names(kind), Problems(), {}
    with problems.noted():
        check_keys(values, names, section)
    for key, value in values.items() if isinstance(values, Mapping) else ():
        if key in names:
            with problems.noted():
                cast[key] = cast_value(hints[key], value, f"{section}.{key}")
    with problems.noted():
        try:
            built = kind(**cast)  # which checks how its values go together
        except ValueError as error:
            problems.append(str(error))
        except TypeError:  # A value that has no default was refused above.
            if not problems:
                raise
    problems.refuse()
    return built


def cast_value(hint: Any, value: object, name: str) -> Any:
    from pydantic import ValidationError

    kind = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    with suppress(ValidationError):
        cast = _caster(kind, repr(kind))(value)
        if _booleans(cast) >= _booleans(value):  # pydantic takes `true` for the number 1.
            _check_in_range(hint, cast, name)
            return cast
    nearest = did_you_mean(str(value), get_args(kind)) if get_origin(kind) is Literal else ""
    raise UserError(f"{name} is {value!r}. Set it to {_describe(kind)}. {nearest}".strip())


@cache
def _caster(kind: Any, spelling: str) -> Callable[[object], Any]:
    """The `spelling` keeps apart unions that are equal but for their order, which counts."""
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True)).validate_python


def _booleans(value: object) -> int:
    items = value if isinstance(value, list | tuple) else [value]
    return sum(isinstance(item, bool) for item in items)


def _describe(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return " or ".join(repr(choice) for choice in get_args(hint))
    if get_origin(hint) is tuple:
        return f"a list with {_describe(get_args(hint)[0])} in each place"
    if get_args(hint):
        return " or ".join(_describe(option) for option in get_args(hint))
    return {int: "a whole number", float: "a number", str: "text", bool: "true or false"}.get(
        hint, "null"
    )
