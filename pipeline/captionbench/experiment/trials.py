"""How large a network is, and how fast this machine runs it, from a second or two of real work."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import count, islice
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
import torch

from captionbench.core.hardware import pick_device
from captionbench.core.runtime import RuntimeSettings
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.pretrained.adapters import adapter_size
from captionbench.decoders.pretrained.source import Source
from captionbench.decoders.registry import DECODERS, LORA, decoder_class
from captionbench.decoders.settings import CaptionSettings
from captionbench.encoders.fast import FastEncoder
from captionbench.encoders.loading import Encoder, explaining_bad_size
from captionbench.encoders.settings import AskedPrecision
from captionbench.experiment.steps.base import Inputs
from captionbench.experiment.steps.features import Shapes
from captionbench.experiment.steps.prepare import Data
from captionbench.experiment.workbench import Workbench
from captionbench.features.back_end import repays_compiling
from captionbench.features.extraction import batch_size_for
from captionbench.training.batching import Examples
from captionbench.training.epochs import VALIDATION_SEARCH
from captionbench.training.objective import Objective, TeacherForcing
from captionbench.training.optimiser import Optimiser
from captionbench.training.recipe import Setup
from captionbench.training.self_critical import Reward, SelfCritical
from captionbench.training.settings import SelfCriticalSettings

SECONDS_OF_A_TRIAL, PIECES_OF_A_TRIAL = 1.0, 50  # whichever is reached first
BATCHES_OF_A_TRIAL, IMAGES_TO_SEARCH, IMAGES_TO_TUNE = 8, 48, 8


@torch.no_grad()
def shapes_of(encoder: Encoder) -> Shapes:
    side = encoder.preprocessing.size
    with explaining_bad_size(encoder.record["encoder"], side):
        regions, pooled, *_ = encoder.backbone(torch.zeros(1, 3, side, side))
    parameters, of_tokens = encoder.record["parameters"], encoder.backbone.token_shape
    return Shapes(regions.shape[1], regions.shape[2], pooled.shape[1], parameters, *of_tokens)


def parameters_of(setup: Setup, record: Mapping[str, Any]) -> int:
    """Those that are stored. `record` is of its encoder."""
    if setup.decoder == LORA:
        return adapter_size(Source.of(record).outline(), setup.config.own["lora_rank"])
    # A plug-in may need real values to be built.
    with torch.device("cpu" if DECODERS[setup.decoder].plugin else "meta"):
        return sum(one.numel() for one in decoder_class(setup.decoder)(setup.config).parameters())


def time_encoder(
    encoder: Encoder, data: Data, precision: AskedPrecision, runtime: RuntimeSettings
) -> float:
    """The seconds for one photo, from its file on."""
    device, cores = pick_device(runtime.device), runtime.worker_count
    some = data.images[: min(64, max(cores, batch_size_for(device, encoder.preprocessing)))]
    started = perf_counter()
    pixels = torch.stack([encoder.preprocessing.load(data.photos[image.id]) for image in some])
    decoding = (perf_counter() - started) / cores
    openvino = repays_compiling(encoder.record, len(data.images))
    fast = FastEncoder(encoder, pixels[:2], device, precision, openvino)
    running = _seconds_each(fast(pixels)[1].cpu() for _ in count())
    # A GPU works while the photos are decoded.
    return (running + decoding if device.type == "cpu" else max(running, decoding)) / len(some)


def time_tuning(encoder: Encoder, runtime: RuntimeSettings, share: float) -> float:
    """The seconds of the encoder's part in training on one photo."""
    device, side = pick_device(runtime.device), encoder.preprocessing.size
    backbone = encoder.backbone.to(device)
    parameters = list(backbone.parameters())
    for parameter in parameters[-max(1, round(share * len(parameters))) :]:
        parameter.requires_grad_(True)
    pixels = torch.zeros(IMAGES_TO_TUNE, 3, side, side, device=device)

    def update() -> float:
        loss = torch.stack([part.sum() for part in backbone(pixels)]).sum()
        if loss.requires_grad:
            loss.backward()
        return loss.item()

    return _seconds_each(update() for _ in count()) / IMAGES_TO_TUNE


@dataclass
class DecoderTrial:
    """An untrained decoder, with real captions and random features. Times are for one photo."""

    bench: Workbench
    setup: Setup
    regions: int
    data: Data
    identity: Inputs
    record: Mapping[str, Any]

    def to_teach(self) -> float:
        return self._measured("teach", lambda: self._to_train(TeacherForcing()))

    def to_reward(self, settings: SelfCriticalSettings) -> float:
        def measure() -> float:
            reward = Reward(self.data.captions("train").values(), self.data.vocabulary)
            return self._to_train(SelfCritical(settings, reward))

        return self._measured(asdict(settings), measure)

    def to_search(self, settings: CaptionSettings = VALIDATION_SEARCH) -> float:
        def measure() -> float:
            model, examples = self._built
            features = examples.features[:IMAGES_TO_SEARCH]
            return _timed(lambda: model.caption(features, settings)) / len(features)

        return self._measured(asdict(settings), measure)

    def _measured(self, work: object, measure: Callable[[], float]) -> float:
        of = [asdict(self.setup), self.identity, self.regions, self.data.training_digest]
        return self.bench.measured([work, *of], measure)

    @cached_property
    def _built(self) -> tuple[CaptionModel, Examples]:
        setup, words, device = (
            self.setup,
            self.data.vocabulary,
            pick_device(self.bench.runtime.device),
        )
        decoder = decoder_class(setup.decoder).untrained(setup.config, words, self.record)
        decoder.to(device).set_precision(setup.precision)
        width, most = setup.config.feature_width, BATCHES_OF_A_TRIAL * setup.recipe.batch_images
        shape = (self.regions, width) if decoder.reads in ("regions", "tokens") else (width,)
        some = dict(islice(self.data.captions("train").items(), most))
        features = torch.randn(*shape).half().expand(len(some), *shape).contiguous().to(device)
        examples = Examples(features, some, decoder.tokenizer, device)
        decoder.start_from_data(features, examples.tokens)
        if decoder.tokenizer == words:
            # It has not learnt to end a caption, so it is stopped where a trained one would.
            usual = round(fmean(len(caption) for own in examples.tokens for caption in own))
            decoder.tokenizer = replace(words, max_words=usual)
        return CaptionModel("", decoder, words, {}, {}), examples

    def _to_train(self, objective: Objective) -> float:
        (model, examples), precision = self._built, self.setup.precision
        recipe = replace(self.setup.recipe, learning_rate=1e-9)
        batches = examples.batch_count(recipe.batch_images)
        optimiser = Optimiser(model.decoder, recipe, batches, precision == "fp16")

        def updates() -> Iterator[float]:
            for random in map(np.random.default_rng, count()):
                for loss in objective.losses(model.decoder, examples, recipe, precision, random):
                    optimiser.step(loss[0])
                    yield loss[0].item()

        return _seconds_each(updates()) * batches / len(examples.tokens)


def _seconds_each(work: Iterable[object]) -> float:
    """The first piece of work warms up, and counts only if it is slow."""
    pieces, times = iter(work), list[float]()
    if (first := _timed(lambda: next(pieces))) >= 2 * SECONDS_OF_A_TRIAL:
        return first
    while sum(times) < SECONDS_OF_A_TRIAL and len(times) < PIECES_OF_A_TRIAL:
        times.append(_timed(lambda: next(pieces)))
    return fmean(times)


def _timed(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return perf_counter() - started
