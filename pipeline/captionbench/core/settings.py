"""Typed settings: frozen dataclasses that check their own ranges, and how mappings become them."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from captionbench.core.errors import UserError, did_you_mean

Auto = Literal["auto"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Tokenizer = Literal["ptb", "words", "characters", "whitespace"]
Section = TypeVar("Section")


def check_range(name: str, value: float | Auto, least: float, most: float) -> None:
    if value != "auto" and not least <= value <= most:
        raise UserError(f"{name} is {value}. Set it to a value from {least:.10g} to {most:.10g}.")


def check_keys(values: object, valid: Iterable[str], section: str = "") -> Mapping[str, Any]:
    """Return `values` once it is known to be a mapping with no key but the valid ones."""
    valid = list(valid)
    if not isinstance(values, Mapping):
        raise UserError(
            f"{section or 'The top level'} is {values!r}. "
            f"Make it a mapping with keys from: {', '.join(valid)}."
        )
    prefix = f"{section}." if section else ""
    for key in values:
        if key not in valid:
            nearest = did_you_mean(f"{prefix}{key}", [prefix + name for name in valid])
            raise UserError(f"There is no setting '{prefix}{key}'. {nearest}")
    return values


def parse_section(kind: type[Section], values: object, section: str) -> Section:
    """Build the settings class `kind` from a mapping, casting each value to its field's type."""
    hints = get_type_hints(kind)
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    given = check_keys(values, names, section)
    return kind(**{key: cast_value(hints[key], given[key], f"{section}.{key}") for key in given})


def cast_value(hint: Any, value: object, name: str) -> Any:
    # Deferred, so that the library's models import where only torch is installed.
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
