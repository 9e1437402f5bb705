"""Trained models with the encoders that they were trained on: from photos to captions."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from captionbench.captioning.ensemble import Ensemble, check_members
from captionbench.captioning.exported import EXPORT_FILE, StoredCaptioner, is_export, read_export
from captionbench.captioning.listing import LISTING_FILE, read_listing
from captionbench.captioning.members import shares_of
from captionbench.captioning.own_encoder import (
    MODEL_FILE,
    encoder_keys,
    encoder_of,
    load_for_photos,
    saved_encoder,
)
from captionbench.captioning.photo_names import photos_in
from captionbench.core.errors import UserError
from captionbench.core.hardware import pick_device, pick_precision
from captionbench.core.memory import explaining_memory
from captionbench.core.plugins import plugins_loaded
from captionbench.core.prefetch import prefetched
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.photos import Photo, UnreadablePhoto, on_scale
from captionbench.datasets.scales import Scale
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.corners import check_corners
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import Encoder
from captionbench.encoders.openvino_network import can_run_on, lacks_int8_for
from captionbench.encoders.settings import ExtractPrecision
from captionbench.features.back_end import repays_compiling, rounds_as_openvino
from captionbench.features.cache import FeatureKind
from captionbench.features.extraction import batch_size_for, encoded
from captionbench.features.joining import side_by_side
from captionbench.features.records import is_of_a_file, parts_of, why_no_maps
from captionbench.scoring.results import read_result

PathLike = str | os.PathLike[str]
Photos = PathLike | Photo | Tensor | Iterable[PathLike | Photo | Tensor]
CONFIDENCE_DECIMALS = 4
# The first captions come soon, and later ones at a decoder's full speed.
FIRST_BATCH, LARGEST_BATCH = 8, 64


class Viewer:
    """`record` is that of the features that a model was trained on."""

    def __init__(self, encoder: Encoder, record: Mapping[str, Any], device: torch.device) -> None:
        self.preprocessing = encoder.preprocessing
        self._encoder, self._device = encoder, device
        # The training features' precision, unless this device would only emulate it.
        native = pick_precision(device), "int8"
        is_native = record.get("precision") in native and not lacks_int8_for(record, device)
        self._precision: ExtractPrecision = record["precision"] if is_native else "fp32"
        self._openvino = is_native and rounds_as_openvino(record)
        # In fp32 the back ends give the same features, so it can change over once photos abound.
        self._may_compile = self._precision == "fp32" and can_run_on(device)
        self._photos_seen = 0
        self._fast: FastEncoder | None = None
        self._scales = [Scale(*scale) for scale in record.get("scales", ())]
        # An older record, and that of a fine-tuned encoder, lack the outcome of the corner check.
        self._record = record
        self._is_checked = "probe" in record and "tuned_file" not in record

    def pixels(self, photo: Photo) -> Tensor:
        return self.preprocessing.load(on_scale(photo, self._scales))

    def checked(self, photo: Photo) -> Mapping[str, Any]:
        """The record, with the outcome of the corner check. `features` must have been called."""
        if not self._is_checked:
            pixels = self.pixels(photo)
            photos = (pixels, pixels.flip(0), pixels.flip(1))
            if fault := check_corners(self._encoder, photos, self._device):
                self._record = {**self._record, "no_maps": fault}
            self._is_checked = True
        return self._record

    @explaining_memory("extract.size")
    def features(self, pixels: Tensor) -> list[Tensor]:
        """Regions, pooled vectors and any image tokens, in half precision as in the cache."""
        self._photos_seen += len(pixels)
        is_due = self._may_compile and repays_compiling(self._record, self._photos_seen)
        if self._fast is None or is_due:
            way = self._precision, self._openvino or is_due
            self._fast = FastEncoder(self._encoder, pixels[:2], self._device, *way, check=is_due)
            self._may_compile &= not is_due
        size = batch_size_for(self._device, self.preprocessing, self._fast.on_openvino)
        parts = encoded(self._fast, pixels.split(size))
        return list(map(torch.cat, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Captioned:
    """`path` is the photo as it was given, which may be one in memory.

    `pixels` are what the first model's encoder saw, and `features` what its decoder read.
    `confidence` is from 0 to 1.
    """

    path: Photo
    caption: str
    pixels: Tensor
    features: Tensor
    confidence: float


class Captioner:
    """With `others`, the models write as an ensemble. `shares` are the weights of all of them.

    A model that was trained on encoders side by side is given a list of them.
    """

    def __init__(
        self,
        model: CaptionModel,
        encoder: Encoder | Sequence[Encoder],
        search: CaptionSettings | None = None,
        device: str = "auto",
        others: Sequence[tuple[CaptionModel, Encoder | Sequence[Encoder]]] = (),
        shares: Sequence[float] | None = None,
    ) -> None:
        self.model, self.search = model, search or CaptionSettings()
        self._runtime, self._device = RuntimeSettings(device), pick_device(device)
        members = [(model, encoder), *others]
        self.ensemble = Ensemble([member for member, _ in members], shares)
        # Both by the features that they make: models of one encoder run it once.
        self.encoders: dict[str, Encoder] = {}
        self._viewers: dict[str, Viewer] = {}
        self._viewer_names = [encoder_keys(member) for member, _ in members]
        for names, (member, own) in zip(self._viewer_names, members, strict=True):
            given = [own] if isinstance(own, Encoder) else own
            records = parts_of(member.feature_record)
            for name, record, one in zip(names, records, given, strict=True):
                self.encoders.setdefault(name, one)
                self._viewers.setdefault(name, Viewer(one, record, self._device))
            with explaining_memory("model.hidden_size"):
                member.decoder.to(self._device).eval()

    def caption(self, photos: Photos) -> list[str]:
        """A caption for each photo. One that cannot be read raises `UnreadablePhoto`.

        A photo is a path, a PIL image, an array, or a file's bytes. A folder stands for all of its
        photos, in the order of their paths.
        """
        captions = []
        for found in self.each(photos):
            if isinstance(found, UnreadablePhoto):
                raise found
            captions.append(found.caption)
        return captions

    def each(self, photos: Photos) -> Iterator[Captioned | UnreadablePhoto]:
        """In order, as they are done, with the error in the place of a photo that has one."""
        size = FIRST_BATCH
        loaded = prefetched(self._load, _one_by_one(photos), self._runtime.worker_count)
        while batch := list(islice(loaded, size)):
            good = [item for item in batch if isinstance(item, tuple)]
            done = iter(self._caption(good) if good else ())
            yield from (next(done) if isinstance(item, tuple) else item for item in batch)
            size = min(4 * size, LARGEST_BATCH)

    def attention(self, found: Captioned) -> list[tuple[str, Tensor]]:
        """Each word with the first model's weights over the regions, row by row. Or empty.

        It raises if those regions are no map of the photo.
        """
        maps = self.model.attention_maps(found.features[None], [found.caption])
        if not maps:
            return []
        records = (self._viewers[name].checked(found.path) for name in self._viewer_names[0])
        if why := why_no_maps({"parts": list(records)}):
            raise UserError(
                f"No attention maps can be drawn for {self.model.feature_record['encoder']}: "
                f"{why}. Leave out --attention, or use a model of another encoder."
            )
        return list(zip(*maps[0], strict=True))

    def _load(self, path: Photo) -> tuple[Photo, dict[str, Tensor]] | UnreadablePhoto:
        try:
            return path, {name: v.pixels(path) for name, v in self._viewers.items()}
        except UnreadablePhoto as error:
            return error

    def _caption(self, photos: list[tuple[Photo, dict[str, Tensor]]]) -> list[Captioned]:
        made = {
            name: viewer.features(torch.stack([pixels[name] for _, pixels in photos]))
            for name, viewer in self._viewers.items()
        }
        members = zip(self._viewer_names, self.ensemble.models, strict=True)
        features = [
            _as_read(model.decoder.reads, [made[name] for name in names])
            for names, model in members
        ]
        written, leader = self.ensemble.write(features, self.search), self.ensemble.leader
        pooled = _as_read("pooled", [made[name] for name in self._viewer_names[leader]])
        confidences = self.ensemble.models[leader].confidences(pooled, written)
        first = self._viewer_names[0][0]
        rows = zip(photos, written, features[0], confidences, strict=True)
        return [
            Captioned(path, one.text, seen[first], read, round(confidence, CONFIDENCE_DECIMALS))
            for (path, seen), one, read, confidence in rows
        ]


def load(
    model: PathLike | Sequence[PathLike],
    weights: PathLike | None = None,
    search: CaptionSettings | None = None,
    device: str = "auto",
    shares: Sequence[float] | None = None,
    plugins: Iterable[PathLike] = (),
) -> Captioner:
    """`model` is a model's, an ensemble's or an export's folder, or several, which `shares` weigh.

    `weights` is for an encoder's that were on disk. Without `search`, an ensemble or an export that
    is named alone searches as it did when it was scored. `plugins` are the files or modules that
    have the model's decoder or encoder, if it is not built in or registered already.
    """
    paths = [Path(model)] if isinstance(model, str | os.PathLike) else list(map(Path, model))
    listed = [1.0] * len(paths) if shares is None else shares
    stored = list(map(_stored_at, paths))
    files = [
        (file, share * weight, own.encoders.get(file, []))
        for own, share in zip(stored, shares_of(listed, len(paths), "--share"), strict=True)
        for file, weight in own.shares.items()
    ]
    members: list[tuple[CaptionModel, list[Encoder]]] = []
    encoders: dict[str, Encoder] = {}  # by the features that they make, so that each is built once
    given = Path(weights) if weights else None
    with plugins_loaded(plugins):
        for file, _, saved in files:
            member = load_for_photos(file, pick_device(device), saved[0] if saved else given)
            if members:
                check_members([(str(files[0][0]), members[0][0]), (str(file), member)])
            names, records = encoder_keys(member), parts_of(member.feature_record)
            for name, record, own in zip_longest(names, records, saved):
                if own and name not in encoders:
                    encoders[name] = saved_encoder(record, own)
                elif name not in encoders:
                    # Beside an encoder whose weights were a file, one that was downloaded is again.
                    is_for_it = is_of_a_file(record) or not is_of_a_file(member.feature_record)
                    encoders[name] = encoder_of(record, file, given if is_for_it else None)
            members.append((member, [encoders[name] for name in names]))
    search = search or (stored[0].search if len(paths) == 1 else None)
    return Captioner(*members[0], search, device, members[1:], [share for _, share, _ in files])


def _as_read(kind: FeatureKind, parts: Sequence[Sequence[Tensor]]) -> Tensor:
    if kind == "tokens":
        return parts[0][2]
    regions, pooled = side_by_side([part[:2] for part in parts])
    if kind == "region_mean":
        return regions.float().mean(dim=1).half()
    return regions if kind == "regions" else pooled


def _one_by_one(photos: Any) -> Iterator[Photo]:
    if isinstance(photos, str | os.PathLike):
        yield from photos_in([Path(photos)])
    elif isinstance(photos, Tensor):
        yield from _one_by_one(photos.detach().cpu().numpy())
    elif isinstance(photos, np.ndarray) and photos.ndim != 4 and photos.dtype.kind not in "OU":
        yield photos
    elif isinstance(photos, bytes | bytearray | memoryview) or hasattr(photos, "read"):
        yield bytes(photos.read() if hasattr(photos, "read") else photos)
    elif isinstance(photos, Image.Image):
        photos.load()  # here, since threads must not share its open file
        yield photos
    elif isinstance(photos, Iterable):
        for item in photos:
            yield from _one_by_one(item)
    else:
        raise UserError(f"{photos!r} is no photo. Give a path, a PIL image, an array or bytes.")


def _stored_at(path: Path) -> StoredCaptioner:
    if is_export(path):
        return read_export(path)
    if is_export(path.parent) and path.name == EXPORT_FILE:
        return read_export(path.parent)
    listing = path / LISTING_FILE if (path / LISTING_FILE).is_file() else path
    if listing.suffix != ".json":
        return StoredCaptioner({path / MODEL_FILE if path.is_dir() else path: 1.0})
    shares, result = read_listing(listing), listing.with_name("result.json")
    search = read_result(result).search if result.is_file() else {}
    return StoredCaptioner(shares, CaptionSettings(**search))
