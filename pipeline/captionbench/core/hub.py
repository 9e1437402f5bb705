"""Models of Hugging Face's hub, or copies of them in a folder. No code from either is run."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import shorten

from captionbench.core.errors import UserError
from captionbench.core.installation import extra_command


def hub_revision(repository: str) -> str | None:
    """The hub's newest, or without a network that of the local cache."""
    from huggingface_hub import hf_hub_download

    with suppress(Exception):  # of any HTTP client; loading the model will explain it
        return Path(hf_hub_download(repository, "config.json")).parent.name
    return None


def require_transformers(user: str) -> None:
    if importlib.util.find_spec("transformers") is None:
        raise UserError(f"{user} needs the extra [hf]. Run `{extra_command('hf')}`.")


def cause_of(error: Exception) -> str:
    return f"{type(error).__name__}: {shorten(str(error), 300, placeholder=' ...')}"


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Its warnings are of parts that are not used, or of weights that the caller checks."""
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
