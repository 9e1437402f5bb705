"""A trained model with the encoder that it was trained on: from photos to captions."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from captionbench.attending import attention_while_writing
from captionbench.captioning.own_encoder import load_with_encoder
from captionbench.datasets.photos import UnreadablePhoto
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import Encoder
from captionbench.features.extraction import batch_size_for, encoded
from captionbench.finetuning.tuned_model import MODEL_FILE
from captionbench.hardware import pick_device, pick_precision
from captionbench.model import CaptionModel
from captionbench.prefetch import prefetched
from captionbench.runtime import RuntimeSettings
from captionbench.search_settings import CaptionSettings

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Captioned:
    """`pixels` are what the encoder saw, and `features` what the decoder read."""

    path: Path
    caption: str
    pixels: Tensor
    features: Tensor


class Captioner:
    def __init__(
        self,
        model: CaptionModel,
        encoder: Encoder,
        search: CaptionSettings | None = None,
        device: str = "auto",
    ) -> None:
        self.model, self.search = model, search or CaptionSettings()
        self._encoder, self._runtime = encoder, RuntimeSettings(device)
        self._device = pick_device(device)
        self._fast: FastEncoder | None = None
        model.decoder.to(self._device).eval()

    def caption(self, photos: PathLike | Iterable[PathLike]) -> list[str]:
        """A caption for each photo. One that cannot be read raises `UnreadablePhoto`."""
        captions = []
        for found in self.each([photos] if isinstance(photos, str | os.PathLike) else photos):
            if isinstance(found, UnreadablePhoto):
                raise found
            captions.append(found.caption)
        return captions

    def each(self, photos: Iterable[PathLike]) -> Iterator[Captioned | UnreadablePhoto]:
        """In order, as they are done, with the error in the place of a photo that has one."""
        size = batch_size_for(self._device, self._encoder.preprocessing)
        loaded = prefetched(self._load, map(Path, photos), self._runtime.worker_count)
        while batch := list(islice(loaded, size)):
            good = [item for item in batch if isinstance(item, tuple)]
            done = iter(self._caption(good) if good else ())
            yield from (next(done) if isinstance(item, tuple) else item for item in batch)

    def attention(self, found: Captioned) -> list[tuple[str, Tensor]]:
        """Each word with its weights over the regions, row by row. Empty if the model has none."""
        maps = attention_while_writing(self.model, found.features[None], [found.caption])
        return list(zip(*maps[0], strict=True)) if maps else []

    def _load(self, path: Path) -> tuple[Path, Tensor] | UnreadablePhoto:
        try:
            return path, self._encoder.preprocessing.load(path)
        except UnreadablePhoto as error:
            return error

    def _caption(self, photos: list[tuple[Path, Tensor]]) -> list[Captioned]:
        pixels = torch.stack([pixels for _, pixels in photos])
        if self._fast is None:
            # The training features' precision, unless this device would only emulate it.
            same = pick_precision(self._device) == self.model.feature_record.get("precision")
            precision = pick_precision(self._device) if same else "fp32"
            self._fast = FastEncoder(self._encoder, pixels, self._device, precision)
        regions, pooled = map(torch.cat, zip(*encoded(self._fast, [pixels]), strict=True))
        # In half precision, as the cache gives them.
        means = regions.float().mean(dim=1).half()
        features = {"regions": regions, "region_mean": means, "pooled": pooled}[
            self.model.decoder.reads
        ]
        captions = self.model.caption(features, self.search)
        rows = zip(photos, captions, features, strict=True)
        return [Captioned(path, text, seen, read) for (path, seen), text, read in rows]


def load(
    model: PathLike,
    weights: PathLike | None = None,
    search: CaptionSettings | None = None,
    device: str = "auto",
) -> Captioner:
    """`model` is a model's file or folder. `weights` is for an encoder's that were on disk."""
    path = Path(model) / MODEL_FILE if Path(model).is_dir() else Path(model)
    return Captioner(*load_with_encoder(path, Path(weights) if weights else None), search, device)
