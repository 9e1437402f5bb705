"""How fast this machine runs an encoder or a decoder, from a second or two of the real work."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from statistics import fmean
from time import perf_counter

import numpy as np
import torch

from captionbench.core.hardware import pick_precision
from captionbench.core.settings import Precision
from captionbench.datasets.vocabulary import Vocabulary
from captionbench.decoders.contract import AbstractDecoder
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import Encoder
from captionbench.encoders.settings import ExtractPrecision
from captionbench.features.extraction import batch_size_for
from captionbench.training.batching import Examples
from captionbench.training.objective import Objective
from captionbench.training.optimiser import Optimiser
from captionbench.training.recipe import Recipe

SECONDS_OF_A_TRIAL = 1.0
BATCHES_OF_A_TRIAL, IMAGES_TO_SEARCH = 8, 48


@dataclass(frozen=True)
class EncoderTiming:
    """`seconds` is for one photo, from its file on. The shapes are of one photo's features."""

    seconds: float
    regions: Sequence[int]
    pooled: Sequence[int]
    parameters: int


def time_encoder(
    encoder: Encoder,
    files: Sequence[Path],
    device: torch.device,
    precision: ExtractPrecision,
    cores: int,
    openvino: bool = False,
) -> EncoderTiming:
    files = files[: max(cores, batch_size_for(device, encoder.preprocessing))]
    started = perf_counter()
    pixels = torch.stack(list(map(encoder.preprocessing.load, files)))
    decoding = (perf_counter() - started) / cores
    fast = FastEncoder(encoder, pixels[:2], device, precision, openvino)
    regions, pooled = fast(pixels[:1])
    running = _seconds_each(fast(pixels)[1].cpu() for _ in count())
    # A GPU works while the photos are decoded.
    seconds = running + decoding if device.type == "cpu" else max(running, decoding)
    parameters = encoder.record["parameters"]
    return EncoderTiming(seconds / len(files), regions.shape[1:], pooled.shape[1:], parameters)


def time_tuning(encoder: Encoder, device: torch.device, share: float, images: int) -> float:
    """The seconds of the encoder's part in training on one photo."""
    backbone, side = encoder.backbone.to(device), encoder.preprocessing.size
    parameters = list(backbone.parameters())
    for parameter in parameters[-max(1, round(share * len(parameters))) :]:
        parameter.requires_grad_(True)
    pixels = torch.zeros(images, 3, side, side, device=device)

    def update() -> float:
        loss = torch.stack([part.sum() for part in backbone(pixels)]).sum()
        if loss.requires_grad:
            loss.backward()
        return loss.item()

    return _seconds_each(update() for _ in count()) / images


class DecoderTrial:
    """An untrained decoder, with real captions and random features of this `shape`."""

    def __init__(
        self,
        decoder: AbstractDecoder,
        shape: Sequence[int],
        captions: Mapping[str, Sequence[str]],
        vocabulary: Vocabulary,
        recipe: Recipe,
        device: torch.device,
    ) -> None:
        some = dict(islice(captions.items(), BATCHES_OF_A_TRIAL * recipe.batch_images))
        features = torch.randn(*shape).half().expand(len(some), *shape).contiguous().to(device)
        self._examples = Examples(features, some, vocabulary, device)
        decoder.to(device).start_from_data(features, self._examples.tokens)
        # It has not learnt to end a caption, so it is stopped where a trained one would.
        usual = round(fmean(len(words) for own in self._examples.tokens for words in own))
        decoder.tokenizer = replace(vocabulary, max_words=usual)
        self.model = CaptionModel("", decoder, vocabulary, {}, {})
        self._recipe = replace(recipe, learning_rate=1e-9)

    def seconds_to_train(self, objective: Objective, precision: Precision) -> float:
        """For one image in one epoch."""
        decoder, examples, recipe = self.model.decoder, self._examples, self._recipe
        precision = pick_precision(examples.device, precision)
        batches = examples.batch_count(recipe.batch_images)
        optimiser = Optimiser(decoder, recipe, batches, precision == "fp16")

        def updates() -> Iterator[float]:
            for random in map(np.random.default_rng, count()):
                for loss in objective.losses(decoder, examples, recipe, precision, random):
                    optimiser.step(loss[0])
                    yield loss[0].item()

        return _seconds_each(updates()) * batches / len(examples.tokens)

    def seconds_to_search(self, settings: CaptionSettings) -> float:
        """For one image."""
        features = self._examples.features[:IMAGES_TO_SEARCH]
        return _timed(lambda: self.model.caption(features, settings)) / len(features)


def _seconds_each(work: Iterable[object]) -> float:
    """The first piece of work warms up, and counts only if it is slow."""
    pieces = iter(work)
    first, times = _timed(lambda: next(pieces)), list[float]()
    while first < 2 * SECONDS_OF_A_TRIAL and sum(times) < SECONDS_OF_A_TRIAL:
        times.append(_timed(lambda: next(pieces)))
    return fmean(times or [first])


def _timed(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return perf_counter() - started
