"""Running out of a device's memory: going on with less, or saying what to lower."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

from captionbench.core.errors import UserError, warn

Result = TypeVar("Result")
# Only CUDA's allocator has a class for it. The CPU, MPS, cuBLAS and cuDNN say so in the message.
SIGNS = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "Invalid buffer size",
    "STATUS_ALLOC_FAILED",
)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in SIGNS)


@contextmanager
def explaining_memory(setting: str, batch_images: int | None = None) -> Iterator[None]:
    """For work that cannot go on with less, since its result would be another."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        what = "The network" if batch_images is None else f"A batch of {batch_images} image(s)"
        raise _too_large(what, setting) from error


def in_parts_that_fit(
    work: Callable[..., Result], batches: Iterable[Sequence[Any]], setting: str
) -> Iterator[Result]:
    """`work(*batch)` for each batch, whose members all have an entry for each image.

    A batch that is too large for memory is halved, and so are those after it.
    """
    most = None
    for batch in batches:
        while len(batch[0]):
            part = [member[:most] for member in batch]
            count = len(part[0])
            try:
                result = work(*part)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if count == 1:
                    raise _too_large("One image", setting) from error
                most = count // 2
                warn(f"The device ran out of memory. Going on with {most} image(s) at a time.")
            else:
                batch = [member[count:] for member in batch]
                yield result


def _too_large(what: str, setting: str) -> UserError:
    return UserError(
        f"{what} does not fit into the device's memory. Lower {setting}, stop other programs on "
        "the device, or choose another runtime.device."
    )
