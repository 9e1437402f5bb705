"""What `auto` means for a decoder and a training set of a given size. It needs no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from captionbench.core.settings import Precision
from captionbench.decoders.registry import DecoderFacts
from captionbench.decoders.settings import DROPOUT_AT_WIDEST, WIDEST, DecoderConfig, ModelSettings
from captionbench.training.settings import TrainSettings

LEAST_EPOCHS = 10
LEAST_STEPS = 700
MOST_EPOCHS = 100
CAPTIONS_PER_BATCH = 160
LEAST_BATCHES_PER_EPOCH = 50
FEW_CAPTIONS = 5000
# For a pretrained decoder, which is one that reads image tokens.
CYCLE_PER_EPOCH = "cycle_per_epoch"
# More would not fit into one backward pass on a CPU, and a recipe is the same on every device.
MOST_PHOTOS_IN_A_BATCH = 10
UPDATES_OF_PATIENCE = 40
TRAINING_PHOTOS_PER_VALIDATION_PHOTO = 4
LEAST_VALIDATION_PHOTOS, MOST_VALIDATION_PHOTOS = 8, 300
MOST_REWARDED_PHOTOS = 500
LEAST_CALIBRATION_PHOTOS = 40


@dataclass(frozen=True)
class Recipe:
    """`TrainSettings` with a number for each `auto`."""

    epochs: int
    batch_images: int
    learning_rate: float
    weight_decay: float
    label_smoothing: float
    patience: int
    optimiser: str
    schedule: str
    restart_epochs: int
    stop_on: str
    region_dropout: float = 0.0


@dataclass(frozen=True)
class DataSizes:
    """Of the training split, and of its features."""

    images: int
    captions: int
    words: int
    widths: Mapping[str, int]  # by array


@dataclass(frozen=True)
class Setup:
    """How a decoder is built and trained, with no `auto` left."""

    decoder: str
    config: DecoderConfig
    recipe: Recipe
    precision: Precision


def choose_setup(
    facts: DecoderFacts,
    model: ModelSettings,
    train: TrainSettings,
    own: Mapping[str, Any],
    sizes: DataSizes,
    precision: Precision,
) -> Setup:
    """`own` has the values of the decoder's own settings.

    `precision` is what `train.precision` comes to on the device, which only torch can tell.
    """
    width = sizes.widths["regions" if facts.reads == "region_mean" else facts.reads]
    config = choose_config(model, sizes.captions, sizes.words, width, facts.widest_auto_size, own)
    recipe = choose_recipe(
        train,
        sizes.images,
        sizes.captions,
        facts.least_auto_epochs,
        facts.least_auto_updates,
        facts.auto_captions_per_batch,
        MOST_PHOTOS_IN_A_BATCH if facts.reads == "tokens" else None,
    )
    if facts.reads != "regions":
        recipe = replace(recipe, region_dropout=0.0)
    if facts.reads == "tokens":
        recipe = _for_pretrained(recipe, train, sizes.images)
    return Setup(facts.name, replace(config, base=facts.base), recipe, precision)


def _for_pretrained(recipe: Recipe, settings: TrainSettings, images: int) -> Recipe:
    """The epochs that it needs follow from how far the data is from the web's, not from its size.

    So each epoch is a whole cycle of the rate, and they go on while the validation loss falls.
    """
    if settings.label_smoothing == "auto":
        recipe = replace(recipe, label_smoothing=0.0)
    is_default = settings.epochs == "auto" and settings.schedule == "one_cycle"
    if not is_default and settings.schedule != CYCLE_PER_EPOCH:
        return recipe
    patience = math.ceil(UPDATES_OF_PATIENCE / math.ceil(images / recipe.batch_images))
    patience = patience if settings.patience == "auto" else settings.patience
    return replace(recipe, schedule=CYCLE_PER_EPOCH, stop_on="loss", patience=patience)


def validation_photos(reads: str, training: int, validation: int) -> int:
    """How many judge an epoch. For a pretrained decoder, all could cost more than the epoch."""
    if reads != "tokens":
        return validation
    share = max(LEAST_VALIDATION_PHOTOS, training // TRAINING_PHOTOS_PER_VALIDATION_PHOTO)
    return min(validation, share, MOST_VALIDATION_PHOTOS)


def calibration_photos(reads: str, training: int) -> int:
    """The most validation photos that set a model's confidence."""
    return max(LEAST_CALIBRATION_PHOTOS, validation_photos(reads, training, MOST_VALIDATION_PHOTOS))


def evenly_spaced(ids: Sequence[str], most: int) -> list[str]:
    count = min(most, len(ids))
    return [ids[number * len(ids) // count] for number in range(count)]


def rewarded_photos(reads: str, training: int) -> int:
    """How many a self-critical epoch draws. For a pretrained decoder, all could take days."""
    return min(training, MOST_REWARDED_PHOTOS) if reads == "tokens" else training


def choose_recipe(
    settings: TrainSettings,
    images: int,
    captions: int,
    least_epochs: int = LEAST_EPOCHS,
    least_steps: int = LEAST_STEPS,
    captions_per_batch: int = CAPTIONS_PER_BATCH,
    most_photos: int | None = None,
) -> Recipe:
    """A small data set gets smaller batches and more epochs, so that it gets enough steps."""
    batch_images = settings.batch_images
    if batch_images == "auto":
        full_batch = round(captions_per_batch * images / captions)
        full_batch = min(full_batch, most_photos or full_batch)
        batch_images = max(1, min(full_batch, max(8, images // LEAST_BATCHES_PER_EPOCH)))
    epochs = settings.epochs
    if epochs == "auto":
        for_least_steps = math.ceil(least_steps / math.ceil(images / batch_images))
        epochs = min(MOST_EPOCHS, max(least_epochs, for_least_steps))
    # Long, because the last gains come only when the learning rate has fallen.
    patience = max(4, epochs // 2) if settings.patience == "auto" else settings.patience
    values = {field.name: getattr(settings, field.name) for field in fields(Recipe)}
    values.update(epochs=epochs, batch_images=batch_images, patience=patience)
    if settings.label_smoothing == "auto":
        values["label_smoothing"] = 0.1 if captions < FEW_CAPTIONS else 0.0
    return Recipe(**values)


def recorded_recipe(training_record: Mapping[str, Any]) -> Recipe:
    names = {field.name for field in fields(Recipe)}
    return Recipe(**{key: value for key, value in training_record.items() if key in names})


def choose_config(
    settings: ModelSettings,
    captions: int,
    vocabulary_size: int,
    feature_width: int,
    widest: int = WIDEST,
    own: Mapping[str, Any] | None = None,
) -> DecoderConfig:
    """The papers' size only for a large set. Less data fills a smaller decoder, in less time."""
    values: dict[str, Any] = asdict(settings)
    if settings.hidden_size == "auto":
        size = WIDEST if captions >= 100_000 else 256 if captions >= FEW_CAPTIONS else 128
        values["hidden_size"] = min(size, widest)
    if settings.dropout == "auto":
        values["dropout"] = DROPOUT_AT_WIDEST * min(1, values["hidden_size"] / WIDEST)
    return DecoderConfig(vocabulary_size, feature_width, **values, own=own or {})
