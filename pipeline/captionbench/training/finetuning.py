"""Train the encoder too, on the photos themselves, as Gu et al. do (section 3.6.2)."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from captionbench.core.errors import UserError
from captionbench.core.hardware import autocast, moved, pick_device, pick_precision
from captionbench.core.memory import explaining_memory
from captionbench.core.prefetch import prefetched
from captionbench.core.runtime import RuntimeSettings
from captionbench.core.settings import Precision
from captionbench.decoders.contract import CaptionTokenizer
from captionbench.decoders.model import CaptionModel
from captionbench.encoders.loading import Encoder
from captionbench.features.cache import FeatureKind
from captionbench.training.batching import Batches, Examples
from captionbench.training.curves import Epoch
from captionbench.training.epochs import Run
from captionbench.training.loop import TrainingData
from captionbench.training.objective import TeacherForcing
from captionbench.training.recipe import Recipe, recorded_recipe
from captionbench.training.settings import FinetuneSettings

SETTLING = TeacherForcing("finetune.decoder_learning_rate")
TUNING = TeacherForcing(
    "finetune.encoder_learning_rate and finetune.decoder_learning_rate",
    "finetune.batch_images or finetune.share",
)


class PhotoReader:
    """`files` maps image ids to photos, which `pool` decodes."""

    def __init__(
        self,
        encoder: Encoder,
        files: Mapping[str, Path],
        kind: FeatureKind,
        precision: Precision,
        pool: Executor,
    ) -> None:
        self.device = next(encoder.backbone.parameters()).device
        self._encoder, self._files, self._kind = encoder, files, kind
        self._precision, self._pool = precision, pool

    def features(self, image_ids: Sequence[str], pixels: Tensor | None = None) -> Tensor:
        """`pixels` are those of these photos, if they have been decoded."""
        pixels = self._pixels(image_ids) if pixels is None else pixels
        images = self._encoder.preprocessing.normalise(moved(pixels, self.device))
        with autocast(self.device, self._precision):
            regions, pooled, *_ = self._encoder.backbone(images)
        if self._kind == "pooled":
            return pooled
        return regions if self._kind == "regions" else regions.mean(dim=1)

    @torch.no_grad()
    def all_features(self, image_ids: Sequence[str], batch_images: int) -> Tensor:
        starts = range(0, len(image_ids), batch_images)
        batches = (image_ids[start : start + batch_images] for start in starts)
        return torch.cat([features.half().cpu() for features in self.each(batches)])

    def each(self, batches: Iterable[Sequence[str]]) -> Iterator[Tensor]:
        """The features of each batch, whose photos are decoded while the one before is computed."""
        for ids, pixels in prefetched(lambda ids: (ids, self._pixels(ids)), batches, threads=1):
            yield self.features(ids, pixels)

    def _pixels(self, image_ids: Sequence[str]) -> Tensor:
        files = [self._files[image] for image in image_ids]
        return torch.stack(list(self._pool.map(self._encoder.preprocessing.load, files)))


class PhotoBatches(Batches):
    def __init__(
        self,
        reader: PhotoReader,
        captions: Mapping[str, Sequence[str]],
        tokenizer: CaptionTokenizer,
    ) -> None:
        super().__init__(captions, tokenizer, reader.device)
        self._reader, self._image_ids = reader, list(captions)

    def features_of(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        return self._reader.each([self._image_ids[image] for image in one] for one in batches)


@explaining_memory("extract.size")
def finetune(
    model: CaptionModel,
    encoder: Encoder,
    data: TrainingData,
    files: Mapping[str, Path],
    settings: FinetuneSettings | None = None,
    runtime: RuntimeSettings | None = None,
    precision: Precision = "auto",
    label: str = "",
    progress: Path | None = None,
) -> tuple[CaptionModel, list[Epoch]]:
    """Change `model`'s decoder and `encoder` in place. `files` maps image ids to photos.

    The encoder is set free only once the validation loss has stopped falling. Its batch norms keep
    their statistics and its dropout stays off, since the batches are small.
    """
    settings, runtime = settings or FinetuneSettings(), runtime or RuntimeSettings()
    if not list(encoder.backbone.parameters()):
        raise UserError(f"{label} has no encoder weights to tune. Set finetune.decoders to [].")
    device = pick_device(runtime.device)
    earlier = model.training_record
    name = label or f"{encoder.record['encoder']} {model.name}"
    precision, checkpoint = (
        pick_precision(device, precision),
        progress and progress / "tune.safetensors",
    )
    run = Run(
        f"finetune {name}",
        model,
        data.val,
        earlier["seed"],
        precision,
        checkpoint,
        TUNING,
        data.last_epoch,
    )
    recipe = replace(
        recorded_recipe(earlier),
        epochs=settings.epochs,
        learning_rate=settings.decoder_learning_rate,
    )
    torch.manual_seed(run.seed)
    model.decoder.to(device)
    frozen_epochs = 0
    if earlier["val_loss_still_falling"]:
        checkpoint = progress and progress / "settle.safetensors"
        settling = replace(run, label=f"settle {name}", checkpoint=checkpoint, objective=SETTLING)
        frozen_epochs = _settle(settling, recipe, *data.examples(model.decoder, runtime))

    backbone = encoder.backbone.to(device).eval()
    recipe = replace(
        recipe, batch_images=settings.batch_images, patience=settings.patience, stop_on="cider"
    )
    with ThreadPoolExecutor(runtime.worker_count) as pool:
        reader = PhotoReader(encoder, files, model.decoder.reads, run.precision, pool)
        train = PhotoBatches(reader, data.train, model.decoder.tokenizer)

        def validation() -> Examples:
            features = reader.all_features(list(data.val), settings.batch_images)
            return Examples(features, data.val, model.decoder.tokenizer, device)

        _set_free(backbone, reader, next(iter(data.train)), settings.share)
        best, curve = run.epochs(
            recipe, train, validation, backbone, settings.encoder_learning_rate
        )

        def read(kind: FeatureKind, ids: Sequence[str]) -> Tensor:
            own = PhotoReader(encoder, files, kind, run.precision, pool)
            return own.all_features(ids, settings.batch_images)

        backbone.requires_grad_(False)
        model = data.with_gauge(model, read)
    record = {**asdict(settings), "frozen_epochs": frozen_epochs, "best": asdict(best)}
    del record["decoders"]
    return replace(model, training_record={**earlier, "finetune": record}), curve


def _settle(run: Run, recipe: Recipe, train: Examples, val: Examples) -> int:
    """The epochs until the loss rises. The cached features then leave the GPU to the encoder."""
    return len(run.epochs(replace(recipe, stop_on="loss", patience=1), train, lambda: val)[1])


def _set_free(backbone: nn.Module, reader: PhotoReader, image: str, share: float) -> None:
    """The last `share` of the tensors that the decoder's input depends on: not the classifier's."""
    parameters = list(backbone.requires_grad_(True).parameters())
    gradients = torch.autograd.grad(reader.features([image]).sum(), parameters, allow_unused=True)
    used = [p for p, gradient in zip(parameters, gradients, strict=True) if gradient is not None]
    backbone.requires_grad_(False)
    for parameter in used[-math.ceil(share * len(used)) :]:
        parameter.requires_grad_(True)
