"""Models of Hugging Face's hub, or copies of them in a folder. No code from either is run."""

import filecmp
import importlib.util
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import shorten
from typing import Any

from captionbench.core.errors import UserError
from captionbench.core.installation import extra_command

# Of a model's weights, configuration and processor. Its card and pictures are no part of it.
MODEL_SUFFIXES = (".safetensors", ".bin", ".json", ".txt", ".model", ".jinja")


def from_pretrained(kind: Any, place: str, revision: str | None, **options: Any) -> Any:
    """The one way in which a class of transformers is read. A folder has no `revision`."""
    # Or transformers asks a public service to convert a model that has only a .bin file, and
    # sends it the name even of a private one. It stays set, as another thread may be loading too.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    return kind.from_pretrained(place, revision=revision, trust_remote_code=False, **options)


def hub_revision(repository: str, known: str | None = None) -> str | None:
    """The hub's newest commit, or without a network that of the local cache.

    It is the `known` one for as long as the model's own files stay the same.
    """
    from huggingface_hub import hf_hub_download

    try:
        newest = Path(hf_hub_download(repository, "config.json")).parent.name
    except Exception:  # of any HTTP client; loading the model will explain it
        return known
    if known and known != newest and _is_same_model(repository, known, newest):
        return known
    return newest


def whole_revision(repository: str, start: str) -> str:
    """The commit whose hash begins so. The hub's client takes only a whole hash for a commit."""
    from huggingface_hub import list_repo_commits

    for cached in _snapshots(repository).glob(f"{start}*"):
        return cached.name
    with suppress(Exception):  # of any HTTP client, as with a mirror that only serves files
        commits = (commit.commit_id for commit in list_repo_commits(repository))
        return next(commit for commit in commits if commit.startswith(start))
    return start


def _is_same_model(repository: str, known: str, newest: str) -> bool:
    from huggingface_hub import hf_hub_download, list_repo_tree
    from huggingface_hub.errors import LocalEntryNotFoundError

    def listed(revision: str) -> dict[str, str]:
        files: Any = list_repo_tree(repository, revision=revision)
        return {file.path: file.blob_id for file in files if file.path.endswith(MODEL_SUFFIXES)}

    def is_unchanged(file: Path) -> bool:
        try:
            other = hf_hub_download(repository, file.name, revision=newest)
        except LocalEntryNotFoundError:  # Without a network, only the known one can be loaded.
            return True
        return file.samefile(other) or filecmp.cmp(file, other, shallow=False)

    with suppress(Exception):  # of any HTTP client
        return listed(known) == listed(newest)
    # Without the hub's listing, the files that were loaded are compared.
    loaded = [f for f in _snapshots(repository).glob(f"{known}/*") if f.suffix in MODEL_SUFFIXES]
    with suppress(Exception):
        return bool(loaded) and all(map(is_unchanged, loaded))
    return False


def _snapshots(repository: str) -> Path:
    """The folder in which the hub's client keeps each commit's files, under its hash."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")


def has_language_model(config: Mapping[str, Any]) -> bool:
    """Whether the model of this config.json puts image tokens into a language model's text."""
    has_placeholder = any(config.get(f"image_token_{key}") is not None for key in ("id", "index"))
    # A model with query tokens, such as BLIP-2, has a placeholder but no plain connector.
    is_other = config.get("is_encoder_decoder") or "qformer_config" in config
    # Qwen3-VL adds more of the photo in later layers.
    is_deep = (config.get("vision_config") or {}).get("deepstack_visual_indexes")
    return has_placeholder and not is_other and not is_deep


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
