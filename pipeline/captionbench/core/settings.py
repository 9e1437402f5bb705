"""Typed settings: frozen dataclasses that check their own ranges, and how mappings become them."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from captionbench.core.errors import UserError, did_you_mean

Auto = Literal["auto"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Tokenizer = Literal["ptb", "words", "characters", "whitespace"]
Section = TypeVar("Section")


def check_range(name: str, value: float | Auto, least: float, most: float) -> None:
    if value != "auto" and not least <= value <= most:
        raise UserError(f"{name} is {value}. Set it to a value from {least:.10g} to {most:.10g}.")


class BadSettings(UserError):
    """One or more, each with its remedy."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        heading = [f"{len(self.problems)} settings are wrong:"] * (len(self.problems) > 1)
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


def field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def parse_section(kind: type[Section], values: object, section: str) -> Section:
    """Build the settings class `kind` from a mapping, casting each value to its field's type."""
    hints, names, problems, cast = get_type_hints(kind), field_names(kind), Problems(), {}
    with problems.noted():
        check_keys(values, names, section)
    for key, value in values.items() if isinstance(values, Mapping) else ():
        if key in names:
            with problems.noted():
                cast[key] = cast_value(hints[key], value, f"{section}.{key}")
    while True:
        try:
            built = kind(**cast)
        except (UserError, ValueError) as error:
            problems.append(str(error))
            # A class stops at its first fault, so it is asked again without the keys it named.
            named = [key for key in cast if re.search(rf"\b{section}\.{key}\b", str(error))]
            cast = {key: value for key, value in cast.items() if key not in named}
            if named:
                continue
        except TypeError:  # A value that has no default was refused above.
            if not problems:
                raise
        problems.refuse()
        return built


def cast_value(hint: Any, value: object, name: str) -> Any:
    if _is_exactly(hint, value):
        return tuple(value) if isinstance(value, list) else value
    if hint is float and type(value) is int:
        return float(value)
    # Deferred: it is slow to start, and a machine that only trains may lack it.
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    adapter = TypeAdapter(hint, config=ConfigDict(coerce_numbers_to_str=True))
    items = value if isinstance(value, list | tuple) else [value]
    # pydantic would take `true` for the number 1.
    if hint is bool or not any(isinstance(item, bool) for item in items):
        try:
            return adapter.validate_python(value)
        except ValidationError:
            pass
    nearest = did_you_mean(str(value), get_args(hint)) if get_origin(hint) is Literal else ""
    raise UserError(f"{name} is {value!r}. Set it to {_describe(hint)}. {nearest}".strip())


def _is_exactly(hint: Any, value: object) -> bool:
    origin, options = get_origin(hint), get_args(hint)
    if origin is Literal:
        return isinstance(value, str) and value in options
    if origin is tuple and options[1:] == (...,):
        return type(value) is list and all(type(item) is options[0] for item in value)
    if origin in (Union, UnionType):
        return any(_is_exactly(option, value) for option in options)
    return type(value) is hint and hint is not list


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
