"""A whole transformers model with its processor, by its name on the hub or its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from captionbench.core.errors import UserError, some_of
from captionbench.core.hub import (
    cause_of,
    from_pretrained,
    hub_revision,
    quiet_transformers,
    require_transformers,
)
from captionbench.core.storage import content_digest, file_digest


@dataclass(frozen=True)
class TransformersModel:
    """`revision` is the start of the hub's `commit`, or of a digest of the folder.

    `user` names it in messages.
    """

    name: str
    place: str
    revision: str
    user: str
    commit: str | None = None

    @classmethod
    def find(cls, name: str, base: Path, user: str) -> "TransformersModel":
        """A folder's path starts from `base`."""
        require_transformers(user)
        if (folder := base / Path(name).expanduser()).is_dir():
            files = sorted(file for file in folder.iterdir() if file.is_file())
            digest = content_digest([[file.name, file_digest(file)] for file in files])
            return cls(name, str(folder), digest[:12], user)
        if revision := hub_revision(name):
            return cls(name, name, revision[:12], user, revision)
        raise UserError(
            f"{user}: '{name}' is no folder, and no model that Hugging Face's hub gives. Check the "
            "name and the network, or name a folder with a copy of the model."
        )

    @property
    def signature(self) -> str:
        return f"{self.name}@{self.revision}"

    def load(self, auto_class: str) -> tuple[Any, Any]:
        """The network in fp32, by this `Auto` class of transformers, and its processor."""
        import torch
        import transformers

        try:
            with quiet_transformers():
                network, report = from_pretrained(
                    getattr(transformers, auto_class),
                    self.place,
                    self.commit,
                    dtype=torch.float32,
                    output_loading_info=True,
                )
                processor = from_pretrained(transformers.AutoProcessor, self.place, self.commit)
        except Exception as error:  # Each model's code raises its own kinds.
            raise self.unusable(cause_of(error)) from error
        # transformers would fill them with random numbers.
        if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
            raise self.unusable(f"its files lack {some_of(missing, 3)}")
        return network.eval(), processor

    def unusable(self, cause: str) -> UserError:
        return UserError(f"{self.user} cannot use {self.name} ({cause}). Name another model.")
