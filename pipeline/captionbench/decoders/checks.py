"""A short trial of a user's `cb.Decoder`, which says in words which rule it breaks."""

import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from captionbench.core.errors import UserError, warn
from captionbench.datasets.vocabulary import START
from captionbench.decoders.base import Decoder, Step
from captionbench.decoders.contract import AbstractDecoder
from captionbench.decoders.packing import Rows

ROWS_PER_IMAGE = 3


@torch.no_grad()
def check_contract(
    name: str, decoder: AbstractDecoder, features: Tensor, strict: bool = False
) -> None:
    """`features` are of two images or more, in half precision.

    A decoder may scale them in a way of its own, so only `strict` makes that an error.
    """
    if not isinstance(decoder, Decoder):
        return  # It has no `start` and `step`, and its memory is its own affair.

    def fault(method: str, what: str) -> UserError:
        return UserError(f"The decoder '{name}': {method} {what}. docs/python.md has the contract.")

    def called(method: Callable[..., Any], *arguments: Any, hint: str) -> Any:
        try:
            return method(*arguments)
        except Exception as error:  # whatever the user's code raises
            frame = traceback.extract_tb(error.__traceback__)[:2][-1]
            place = f"in line {frame.lineno} of {frame.filename}"
            raise fault(method.__name__, f"failed {place} ({error}). {hint}") from error

    def check_parts(method: str, parts: Any, count: int, noun: str) -> None:
        is_tuple = isinstance(parts, tuple) and parts and all(map(torch.is_tensor, parts))
        if not is_tuple or any(part.shape[:1] != (count,) for part in parts):
            given = f"a tensor {_shapes(parts)}" if torch.is_tensor(parts) else _shapes(parts)
            raise fault(
                method,
                f"gave {given}. It must be a tuple of tensors with an entry for each of the "
                f"{count} {noun}",
            )

    normed: list[object] = []
    hint = "Pass the features, which are in half precision, through self.feature_norm first"
    with decoder.eval().feature_norm.register_forward_hook(lambda *call: normed.append(call)):
        memory = called(decoder.remember, features, hint=hint)
    if not normed:
        unscaled = fault("remember", f"leaves the features on the encoder's own scale. {hint}")
        if strict:
            raise unscaled
        warn(str(unscaled))
    check_parts("remember", memory, len(features), "images")
    rows = Rows(torch.arange(len(features) * ROWS_PER_IMAGE), ROWS_PER_IMAGE)
    hint = "An image has several rows, and `rows.images` is each row's place in the memory"
    state = called(decoder.start, memory, rows, hint=hint)
    check_parts("start", state, len(rows), f"rows. {hint}")
    words = torch.full((len(rows),), START)
    step = called(decoder.step, memory, rows, state, words, hint=hint)
    if not isinstance(step, Step):
        raise fault("step", f"gave {_shapes(step)}. Return cb.Step(logits, state)")
    if (found := _shapes(step.logits)) != (due := (len(rows), decoder.config.vocabulary_size)):
        raise fault("step", f"gave logits of shape {found}, not {due}. End with self.predict")
    check_parts("step's state", step.state, len(rows), "rows")


def _shapes(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {', '.join(str(_shapes(part)) for part in value)}"
    return tuple(value.shape) if torch.is_tensor(value) else type(value).__name__
