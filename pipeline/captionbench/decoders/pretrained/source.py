"""Where a vision-language model's files are, and reading its parts from them."""

import importlib.util
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from captionbench.core.errors import UserError, some_of
from captionbench.core.hub import cause_of, from_pretrained, quiet_transformers
from captionbench.core.installation import extra_command
from captionbench.encoders.image_tokens import as_one_tile
from captionbench.encoders.registry import HUB_PREFIX
from captionbench.encoders.weight_files import find_weights
from captionbench.features.records import WEIGHTS_AT, is_of_a_file


@dataclass(frozen=True)
class Source:
    """`name` is the encoder's, and `place` a folder or a repository of the hub."""

    name: str
    place: str
    revision: str | None = None
    is_random: bool = False

    def __post_init__(self) -> None:
        if not all(map(importlib.util.find_spec, ("transformers", "peft"))):
            raise UserError(f"The decoder lora needs the extra [hf]. Run `{extra_command('hf')}`.")

    @classmethod
    def at(cls, name: str, folder: Path | None, revision: str | None) -> Self:
        """`folder` is as `extract.weights`. Without one, the hub has the model."""
        if folder:
            return cls(name, str(find_weights(folder, name)))
        return cls(name, name.removeprefix(HUB_PREFIX), revision)

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Self:
        """The model whose vision tower made the features of this record."""
        name = record["encoder"]
        if "image_tokens" not in record:
            raise UserError(
                f"lora cannot tune {name}, which gives no fixed number of image tokens for one "
                "square of this size. Set extract.size to auto, or choose another model or another "
                "decoder; docs/tuning.md lists the families that serve."
            )
        if not (folder := record.get(WEIGHTS_AT)) and is_of_a_file(record):
            raise UserError(
                f"This model holds only an adapter for {name}, whose weights were read from a "
                "folder. Say where that is with --weights (in Python, weights=)."
            )
        is_random = record["weights"] == "random" and not folder
        return replace(cls.at(name, folder, record.get("revision")), is_random=is_random)

    def network(self, dtype: torch.dtype | str = "auto") -> Any:
        """All of it, by default in the type in which it is stored."""
        import transformers

        kind = transformers.AutoModelForImageTextToText
        with self.explaining_failure():
            if self.is_random:
                with torch.random.fork_rng(devices=[]):
                    torch.manual_seed(0)  # as for the encoder, so that the tower is the same
                    network = kind.from_config(self._config(), dtype=torch.float32)
            else:
                options = {"dtype": dtype, "output_loading_info": True}
                network, report = from_pretrained(kind, self.place, self.revision, **options)
                if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
                    raise self.unusable(f"its files lack {some_of(missing, 3)}")
        # Its publisher's settings, such as a penalty on repeats, would act unasked.
        network.generation_config = transformers.GenerationConfig()
        return network.eval().requires_grad_(False)

    def outline(self) -> Any:
        """The network without any values, which needs no download of them."""
        import transformers

        with self.explaining_failure(), torch.device("meta"):
            return transformers.AutoModelForImageTextToText.from_config(self._config())

    def processor(self, size: int) -> Any:
        """It makes one square of `size` pixels of a photo."""
        import transformers

        with self.explaining_failure():
            processor = from_pretrained(transformers.AutoProcessor, self.place, self.revision)
            processor.image_processor = as_one_tile(processor.image_processor, size)
        return processor

    @contextmanager
    def explaining_failure(self, but: type[Exception] = UserError) -> Iterator[None]:
        try:
            with quiet_transformers():
                yield
        except (UserError, torch.OutOfMemoryError, but):
            raise
        except Exception as error:  # Each model's code raises its own kinds.
            raise self.unusable(cause_of(error)) from error

    def unusable(self, cause: str) -> UserError:
        return UserError(
            f"lora cannot tune {self.name}: {cause}. Choose another model or another decoder; "
            "docs/tuning.md lists the families that serve."
        )

    def _config(self) -> Any:
        import transformers

        return from_pretrained(transformers.AutoConfig, self.place, self.revision)
