"""Self-critical sequence training (Rennie et al., 2017), from a trained decoder."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from captionbench.core.errors import warn
from captionbench.core.hardware import autocast, moved, pick_device, pick_precision
from captionbench.core.memory import explaining_memory
from captionbench.core.runtime import RuntimeSettings
from captionbench.core.settings import Precision
from captionbench.datasets.vocabulary import END, Vocabulary
from captionbench.decoders.contract import AbstractDecoder, Sampled
from captionbench.decoders.model import CaptionModel
from captionbench.scoring.cider import STANDARD_TOLERANCE, CiderD, Words
from captionbench.training.batching import Batches, token_count
from captionbench.training.curves import Epoch
from captionbench.training.epochs import Run
from captionbench.training.loop import TrainingData
from captionbench.training.objective import Loss, some_regions
from captionbench.training.recipe import Recipe, recorded_recipe, rewarded_photos
from captionbench.training.settings import SelfCriticalSettings

# As many as it takes to pad a caption with one: "on a table at a table".
WORDS_LOST_FOR_A_REPEAT = 3


@explaining_memory("model.hidden_size")
def train_self_critically(
    model: CaptionModel,
    data: TrainingData,
    settings: SelfCriticalSettings | None = None,
    runtime: RuntimeSettings | None = None,
    precision: Precision = "auto",
    label: str = "",
    progress: Path | None = None,
) -> tuple[CaptionModel, list[Epoch]]:
    """Change `model`'s decoder in place. The curve's training loss is minus the mean reward."""
    settings, runtime = settings or SelfCriticalSettings(), runtime or RuntimeSettings()
    device, earlier = pick_device(runtime.device), model.training_record
    precision, decoder = pick_precision(device, precision), model.decoder.to(device)
    recipe = replace(
        recorded_recipe(earlier),
        epochs=settings.epochs,
        patience=settings.epochs,
        learning_rate=settings.learning_rate,
        weight_decay=0.0,
        schedule="one_cycle",
        stop_on="cider",
    )
    decoder.set_precision(precision)
    judging = data.judging(decoder.reads)
    train, val = judging.examples(decoder, runtime)
    train.images_per_epoch = rewarded_photos(decoder.reads, len(data.train))
    reward = Reward(data.train.values(), model.vocabulary, settings.length_bonus)
    run = Run(
        f"self-critical {label or model.name}",
        model,
        judging.val,
        earlier["seed"],
        precision,
        progress and progress / "self_critical.safetensors",
        SelfCritical(settings, reward),
        data.last_epoch,
    )
    torch.manual_seed(run.seed)
    best, curve = run.epochs(recipe, train, lambda: val)
    if best.val_cider < (before := earlier.get("best", {}).get("val_cider", 0)):
        warn(
            f"{run.label}: validation CIDEr fell from {before:.1f} to {best.val_cider:.1f}. "
            "Use the first phase, or lower self_critical.learning_rate in a variant."
        )
    record = {**asdict(settings), "best": asdict(best)}
    model = replace(model, training_record={**earlier, "self_critical": record})
    return data.with_gauge(model), curve


class Reward:
    """CIDEr-D against the training captions, whole and with their rare words.

    The end mark counts as a word. Else a caption would gain by ending in "with a".

    CIDEr-D alone makes captions short, which costs METEOR and SPICE. So each word earns
    `length_bonus`, up to the training captions' mean length, less some for a repeated word pair.
    """

    def __init__(
        self, captions: Iterable[Sequence[str]], vocabulary: Vocabulary, length_bonus: float = 0.0
    ) -> None:
        self._split = vocabulary.split
        references = [[[*self._split(text), END] for text in texts] for texts in captions]
        self._cider = CiderD(references)
        self._usual_length = round(fmean(len(words) for own in references for words in own))
        # Or a paragraph would earn more for its length than for what it says.
        self._length_bonus = length_bonus * STANDARD_TOLERANCE / self._cider.tolerance

    def __call__(self, images: Sequence[int], samples: Sequence[Sequence[Sampled]]) -> np.ndarray:
        """(images, samples). `images` are places in the captions."""
        words = [list(map(self._words, drawn)) for drawn in samples]
        paid = np.array([list(map(self._paid_words, drawn)) for drawn in words])
        return self._cider.scores(images, words) + self._length_bonus * paid

    def _words(self, sample: Sampled) -> Words:
        words = self._split(sample.text) if sample.words is None else sample.words
        return [*words, END] if sample.has_ended else words

    def _paid_words(self, words: Words) -> int:
        pairs = list(pairwise(words))
        repeats = len(pairs) - len(set(pairs))
        return min(len(words), self._usual_length) - WORDS_LOST_FOR_A_REPEAT * repeats


@dataclass(frozen=True)
class SelfCritical:
    """Make a sample likelier if its reward is over its baseline, and less likely if under."""

    settings: SelfCriticalSettings
    reward: Reward
    rate_setting = "self_critical.learning_rate"
    batch_setting = "self_critical.samples or train.batch_images"

    @property
    def identity(self) -> object:
        return asdict(self.settings)

    def losses(
        self,
        decoder: AbstractDecoder,
        examples: Batches,
        recipe: Recipe,
        precision: Precision,
        random: np.random.Generator,
    ) -> Iterator[Loss]:
        # Without dropout, so that the samples are of the very distribution that is changed.
        decoder.eval()
        for images, features in examples.batches(recipe.batch_images, random):
            seen = some_regions(features, recipe.region_dropout)
            yield self.loss(decoder, images.tolist(), seen, precision)

    def loss(
        self,
        decoder: AbstractDecoder,
        images: list[int],
        features: Tensor,
        precision: Precision = "fp32",
    ) -> Loss:
        # Entered anew each time: it would keep weights that sampling had cast without gradients.
        mixed = partial(autocast, features.device, precision)
        with mixed():
            memory = decoder.remember(features)
            with torch.no_grad():
                samples = decoder.sample_captions(memory, self.settings.samples)
        rewards = self.reward(images, samples)
        if self.settings.baseline == "greedy":
            with mixed(), torch.no_grad():
                greedy = decoder.sample_captions(memory, 1, greedy=True)
            baselines = self.reward(images, greedy)
        else:  # the mean of the image's other samples (Luo, 2020)
            baselines = (rewards.sum(axis=1, keepdims=True) - rewards) / (rewards.shape[1] - 1)
        advantages = moved(torch.from_numpy(rewards - baselines).float(), features.device)

        tokens = [[sample.tokens for sample in drawn] for drawn in samples]
        with mixed():
            log_probabilities = decoder.sample_log_probabilities(memory, tokens)
        loss = -(log_probabilities * advantages).sum() / token_count(tokens)
        return Loss(loss, -float(rewards.sum()), rewards.size)
