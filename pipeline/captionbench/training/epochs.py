"""The one training loop: epochs of an objective, validation, the best epoch, early stopping."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from captionbench.core.errors import UserError, warn
from captionbench.core.hardware import autocast
from captionbench.core.memory import explaining_memory, in_parts_that_fit
from captionbench.core.progress import progress_bar
from captionbench.core.runtime import release_freed_memory
from captionbench.core.settings import Precision
from captionbench.core.storage import content_digest
from captionbench.datasets.words import split_words
from captionbench.decoders.contract import AbstractDecoder
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.settings import CaptionSettings
from captionbench.scoring.cider import CiderD
from captionbench.training.batching import Batches, Examples, token_count
from captionbench.training.checkpoints import Checkpoint, History, Trained
from captionbench.training.curves import Epoch
from captionbench.training.objective import Loss, Objective, TeacherForcing
from captionbench.training.optimiser import Optimiser
from captionbench.training.recipe import CYCLE_PER_EPOCH, Recipe

# Fixed, so that a new `caption.beam` retrains nothing.
VALIDATION_SEARCH = CaptionSettings(beam=1, block_repeats=0)
STEPS_BETWEEN_RELEASES = 100
FEW_VALIDATION_PHOTOS = 500
LEAST_FALL = 0.02  # of the validation loss, which is worth more cycles


@dataclass(frozen=True)
class Run:
    """`val_captions` are the raw references, in the order of the validation examples.

    With a `checkpoint` file, a run that was stopped goes on after its last whole epoch. With a
    `last_epoch`, it ends there and keeps that one, whatever validation says.
    """

    label: str
    model: CaptionModel
    val_captions: Mapping[str, Sequence[str]]
    seed: int
    precision: Precision
    checkpoint: Path | None = None
    objective: Objective = field(default_factory=TeacherForcing)
    last_epoch: int | None = None

    def epochs(
        self,
        recipe: Recipe,
        train: Batches,
        validation: Callable[[], Examples],
        encoder: nn.Module | None = None,
        encoder_rate: float = 0.0,
    ) -> tuple[Epoch, list[Epoch]]:
        """The best epoch and all of them. The weights are left as they were after the best.

        Those of `encoder` that ask for a gradient are trained too.
        """
        decoder, precision = self.model.decoder, self.precision
        trained = Trained(decoder, encoder)
        free = [] if encoder is None else [p for p in encoder.parameters() if p.requires_grad]
        batches = train.batch_count(recipe.batch_images)
        optimiser = Optimiser(decoder, recipe, batches, precision == "fp16", free, encoder_rate)
        split = partial(split_words, tokenizer=self.model.vocabulary.tokenizer)
        cider = CiderD([list(map(split, texts)) for texts in self.val_captions.values()])
        label = f"{self.label} ({train.device.type}, {precision})"
        checkpoint = self._checkpoint(recipe, optimiser, train, trained)
        history = checkpoint.restore() if checkpoint else History()
        epochs = self.last_epoch or recipe.epochs
        if history.curve:
            print(f"{label}: resuming after epoch {len(history.curve)}")
        with (
            progress_bar(label, epochs * batches, "batch", optimiser.steps_done) as bar,
            explaining_memory(self.objective.batch_setting, recipe.batch_images),
        ):
            while not _is_over(history, recipe, self.last_epoch):
                number = len(history.curve) + 1
                random = np.random.default_rng([self.seed, number])
                losses = self.objective.losses(decoder, train, recipe, precision, random)
                train_loss = _train_epoch(losses, optimiser, bar)
                val = validation()
                val_loss = _validation_loss(decoder, val, recipe, precision)
                if not math.isfinite(train_loss + val_loss):
                    _report_divergence(label, number, history.best, self.objective.rate_setting)
                    break
                found = self.model.caption(val.features, VALIDATION_SEARCH)
                by_image = cider.by_image(list(map(split, found)))
                val_cider = 100 * float(by_image.mean())
                epoch = Epoch(number, optimiser.steps_done, train_loss, val_loss, val_cider)
                history.curve.append(epoch)
                score = "" if self.last_epoch else f", val CIDEr {val_cider:.1f}"
                bar.set_postfix_str(f"epoch {number}{score}", refresh=False)
                if self.last_epoch or _is_to_keep(history, recipe, by_image):
                    history.best, history.best_weights = epoch, copy.deepcopy(trained.state())
                if checkpoint:
                    checkpoint.save(history)
        assert history.best is not None
        trained.restore(history.best_weights)
        return history.best, history.curve

    def _checkpoint(
        self, recipe: Recipe, optimiser: Optimiser, train: Batches, trained: Trained
    ) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        model = [self.model.name, self.model.decoder.config.stored(), self.model.feature_record]
        run = [
            asdict(recipe),
            self.seed,
            self.precision,
            train.device.type,
            self.objective.identity,
        ]
        identity = content_digest([model, run, train.tokens, dict(self.val_captions)])
        return Checkpoint(self.checkpoint, identity, trained, optimiser, train.device)


def _is_over(history: History, recipe: Recipe, last_epoch: int | None = None) -> bool:
    done = len(history.curve)
    if last_epoch:
        return done >= last_epoch
    since_best = done - history.best.epoch if history.best else 0
    if recipe.schedule == CYCLE_PER_EPOCH and done > recipe.patience:
        losses = [epoch.val_loss for epoch in history.curve]
        if min(losses) > (1 - LEAST_FALL) * min(losses[: -recipe.patience]):
            return True
    return done >= recipe.epochs or since_best >= recipe.patience


def _is_to_keep(history: History, recipe: Recipe, by_image: np.ndarray) -> bool:
    """Of the newest epoch, whose validation photos have these CIDErs.

    On few photos the highest score is mostly luck, while the falling learning rate makes later
    epochs steadier. So the latest that is within a standard error of the highest is kept.
    """
    epoch = history.curve[-1]
    is_top = epoch is max(history.curve, key=lambda one: _merit(one, recipe))
    if recipe.stop_on != "cider" or not 1 < len(by_image) < FEW_VALIDATION_PHOTOS:
        return is_top
    if is_top:
        history.top_by_image = by_image.tolist()
        return True
    if not history.top_by_image:  # as after a checkpoint of an earlier release
        return False
    behind = history.top_by_image - by_image
    return bool(behind.mean() < behind.std(ddof=1) / math.sqrt(len(behind)))


def _merit(epoch: Epoch, recipe: Recipe) -> tuple[float, float]:
    # The loss breaks ties, as in the first epochs of a tiny data set, when CIDEr is 0.
    return epoch.val_cider if recipe.stop_on == "cider" else 0, -epoch.val_loss


def _train_epoch(losses: Iterable[Loss], optimiser: Optimiser, bar: tqdm) -> float:
    total: Tensor | float = 0.0
    count = 0
    for loss in losses:
        optimiser.step(loss.minimised)
        total, count = total + loss.shown, count + loss.items
        bar.update()
        if optimiser.steps_done % STEPS_BETWEEN_RELEASES == 0:
            release_freed_memory()
    release_freed_memory()  # Validation's blocks would not fit into those gaps.
    return float(total) / count


@torch.no_grad()
def _validation_loss(
    decoder: AbstractDecoder, examples: Examples, recipe: Recipe, precision: Precision
) -> float:
    def summed(images: np.ndarray, features: Tensor) -> Tensor:
        memory = decoder.remember(features)
        return decoder.caption_loss(memory, examples.tokens_of(images), 0.0).cross_entropy

    decoder.eval()
    batches = examples.batches(max(32, recipe.batch_images))
    with autocast(examples.device, precision):
        total = sum(in_parts_that_fit(summed, batches, "model.hidden_size"))
    return float(total) / token_count(examples.tokens)


def _report_divergence(label: str, epoch: int, best: Epoch | None, rate_setting: str) -> None:
    message = (
        f"{label}: the loss is not finite in epoch {epoch}. "
        f"Lower {rate_setting}, or set train.precision to fp32."
    )
    if best is None:
        raise UserError(message)
    warn(f"{message} The checkpoint of epoch {best.epoch} is kept.")
