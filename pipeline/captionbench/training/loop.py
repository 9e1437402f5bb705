"""The training loop: epochs, validation, the best checkpoint and early stopping."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from tqdm import tqdm

from captionbench.datasets.vocabulary import Vocabulary
from captionbench.datasets.words import split_words
from captionbench.decoders.base import Decoder
from captionbench.decoders.registry import decoder_class
from captionbench.decoders.settings import ModelSettings
from captionbench.errors import UserError, warn
from captionbench.features.cache import FeatureCache
from captionbench.hardware import autocast, pick_device, pick_precision
from captionbench.model import CaptionModel
from captionbench.progress import progress_bar
from captionbench.runtime import RuntimeSettings
from captionbench.search_settings import CaptionSettings
from captionbench.settings import Precision
from captionbench.training.batching import Examples
from captionbench.training.cider import CiderD
from captionbench.training.curves import Epoch
from captionbench.training.optimiser import Optimiser
from captionbench.training.recipe import Recipe, choose_config, choose_recipe
from captionbench.training.settings import TrainSettings

# Fixed, so that a new `caption.beam` retrains nothing.
VALIDATION_SEARCH = CaptionSettings(beam=1)
VECTORS_FOR_FEATURE_NORM = 20_000


@dataclass(frozen=True)
class TrainingData:
    """`train` and `val` map image ids to raw captions."""

    cache: FeatureCache
    vocabulary: Vocabulary
    train: Mapping[str, Sequence[str]]
    val: Mapping[str, Sequence[str]]


def train_decoder(
    name: str,
    data: TrainingData,
    model_settings: ModelSettings | None = None,
    settings: TrainSettings | None = None,
    seed: int = 0,
    runtime: RuntimeSettings | None = None,
) -> tuple[CaptionModel, list[Epoch]]:
    """The model as it was after its best epoch on validation CIDEr, and every epoch's figures."""
    settings = settings or TrainSettings()
    device = pick_device((runtime or RuntimeSettings()).device)
    precision = pick_precision(device, settings.precision)
    kind = decoder_class(name)
    train, val = (
        Examples(torch.from_numpy(data.cache.read(kind.reads, list(c))), c, data.vocabulary, device)
        for c in (data.train, data.val)
    )
    captions = sum(map(len, data.train.values()))
    recipe = choose_recipe(settings, len(data.train), captions)
    config = choose_config(
        model_settings or ModelSettings(), captions, len(data.vocabulary), train.features.shape[-1]
    )

    torch.manual_seed(seed)
    decoder = kind(config).to(device)
    stride = math.ceil(train.features.shape[:-1].numel() / VECTORS_FOR_FEATURE_NORM)
    decoder.feature_norm.fit(train.features[::stride].to(device))
    decoder.start_from_frequencies(train.word_counts(len(data.vocabulary)))
    model = CaptionModel(name, decoder, data.vocabulary, data.cache.record, {})
    cider = CiderD([[split_words(text) for text in texts] for texts in data.val.values()])

    label = f"train {data.cache.record.get('encoder')} {name} ({device.type}, {precision})"
    steps = recipe.epochs * train.batch_count(recipe.batch_images)
    optimiser = Optimiser(decoder, recipe, steps, scale_loss=precision == "fp16")
    curve: list[Epoch] = []
    best: Epoch | None = None
    with progress_bar(label, steps, "batch") as bar:
        for epoch in range(1, recipe.epochs + 1):
            random = np.random.default_rng([seed, epoch])
            train_loss = _train_epoch(decoder, train, recipe, optimiser, precision, random, bar)
            val_loss = _validation_loss(decoder, val, recipe, precision)
            if not math.isfinite(train_loss + val_loss):
                _report_divergence(label, epoch, best)
                break
            found = model.caption(val.features, VALIDATION_SEARCH)
            val_cider = cider.score([split_words(caption) for caption in found])
            curve.append(Epoch(epoch, optimiser.steps_done, train_loss, val_loss, val_cider))
            bar.set_postfix_str(f"epoch {epoch}, val CIDEr {val_cider:.1f}", refresh=False)
            # The loss breaks ties, as in the first epochs of a tiny data set, when CIDEr is 0.
            if best is None or (val_cider, -val_loss) > (best.val_cider, -best.val_loss):
                best, best_weights = curve[-1], copy.deepcopy(decoder.state_dict())
            elif epoch - best.epoch >= recipe.patience:
                break

    assert best is not None
    decoder.load_state_dict(best_weights)
    record = {**asdict(recipe), "seed": seed, "precision": precision, "best": asdict(best)}
    return replace(model, training_record=record), curve


def _train_epoch(
    decoder: Decoder,
    examples: Examples,
    recipe: Recipe,
    optimiser: Optimiser,
    precision: Precision,
    random: np.random.Generator,
    bar: tqdm,
) -> float:
    """The mean loss per word, with label smoothing and without the decoder's penalty."""
    decoder.train()
    total, words = torch.zeros((), device=examples.device), 0
    for features, captions in examples.batches(recipe.batch_images, random):
        with autocast(examples.device, precision):
            logits, penalty = decoder(features, captions)
        loss = F.cross_entropy(
            logits.float(),
            captions.targets,
            reduction="sum",
            label_smoothing=recipe.label_smoothing,
        )
        optimiser.step((loss + penalty) / len(logits))
        total += loss.detach()
        words += len(logits)
        bar.update()
    return float(total) / words


@torch.no_grad()
def _validation_loss(
    decoder: Decoder, examples: Examples, recipe: Recipe, precision: Precision
) -> float:
    decoder.eval()
    total, words = torch.zeros((), device=examples.device), 0
    with autocast(examples.device, precision):
        for features, captions in examples.batches(max(32, recipe.batch_images)):
            logits = decoder(features, captions).logits
            total += F.cross_entropy(logits.float(), captions.targets, reduction="sum")
            words += len(logits)
    return float(total) / words


def _report_divergence(label: str, epoch: int, best: Epoch | None) -> None:
    message = (
        f"{label}: the loss is not finite in epoch {epoch}. "
        "Lower train.learning_rate, or set train.precision to fp32."
    )
    if best is None:
        raise UserError(message)
    warn(f"{message} The checkpoint of epoch {best.epoch} is kept.")
