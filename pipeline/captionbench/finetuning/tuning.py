"""Go on from a trained decoder, with the encoder's weights set free."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import nn

from captionbench.encoders.loading import Encoder
from captionbench.finetuning.photos import PhotoBatches, PhotoReader
from captionbench.finetuning.settings import FinetuneSettings
from captionbench.hardware import pick_device, pick_precision
from captionbench.model import CaptionModel
from captionbench.runtime import RuntimeSettings
from captionbench.settings import Precision
from captionbench.training.batching import Examples
from captionbench.training.curves import Epoch
from captionbench.training.epochs import Run
from captionbench.training.loop import TrainingData
from captionbench.training.optimiser import Optimiser
from captionbench.training.recipe import Recipe, recorded_recipe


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
    device = pick_device(runtime.device)
    earlier = model.training_record
    name = label or f"{encoder.record['encoder']} {model.name}"
    precision, checkpoint = (
        pick_precision(device, precision),
        progress and progress / "tune.safetensors",
    )
    run = Run(f"finetune {name}", model, data.val, earlier["seed"], precision, checkpoint)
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
        settling = replace(run, label=f"settle {name}", checkpoint=checkpoint)
        frozen_epochs = _train_while_loss_falls(settling, recipe, data, runtime)

    backbone = encoder.backbone.to(device).eval()
    recipe = replace(
        recipe, batch_images=settings.batch_images, patience=settings.patience, stop_on="cider"
    )
    with ThreadPoolExecutor(runtime.worker_count) as pool:
        reader = PhotoReader(encoder, files, model.decoder.reads, run.precision, pool)
        train = PhotoBatches(reader, data.train, data.vocabulary)

        def validation() -> Examples:
            features = reader.all_features(list(data.val), settings.batch_images)
            return Examples(features, data.val, data.vocabulary, device)

        optimiser = Optimiser(
            model.decoder,
            recipe,
            train.batch_count(recipe.batch_images),
            run.precision == "fp16",
            _set_free(backbone, reader, next(iter(data.train)), settings.share),
            settings.encoder_learning_rate,
        )
        both = nn.ModuleList([backbone, model.decoder])
        best, curve = run.epochs(recipe, optimiser, train, validation, both)
    backbone.requires_grad_(False)
    record = {**asdict(settings), "frozen_epochs": frozen_epochs, "best": asdict(best)}
    del record["decoders"]
    return replace(model, training_record={**earlier, "finetune": record}), curve


def _train_while_loss_falls(
    run: Run, recipe: Recipe, data: TrainingData, runtime: RuntimeSettings
) -> int:
    """On the cached features. Returns the number of epochs."""
    decoder = run.model.decoder
    train, val = data.examples(decoder.reads, runtime)
    recipe = replace(recipe, stop_on="loss", patience=1)
    steps_per_epoch = train.batch_count(recipe.batch_images)
    optimiser = Optimiser(decoder, recipe, steps_per_epoch, run.precision == "fp16")
    return len(run.epochs(recipe, optimiser, train, lambda: val, decoder)[1])


def _set_free(
    backbone: nn.Module, reader: PhotoReader, image: str, share: float
) -> list[torch.Tensor]:
    """The last `share` of the tensors that the decoder's input depends on: not the classifier's."""
    parameters = list(backbone.requires_grad_(True).parameters())
    gradients = torch.autograd.grad(reader.features([image]).sum(), parameters, allow_unused=True)
    used = [p for p, gradient in zip(parameters, gradients, strict=True) if gradient is not None]
    backbone.requires_grad_(False)
    return [parameter.requires_grad_(True) for parameter in used[-math.ceil(share * len(used)) :]]
