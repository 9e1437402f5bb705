"""The time and disk that pending steps would take on this machine."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import islice

import torch

from captionbench.captioning.ensemble import MOST_PICKS
from captionbench.captioning.members import Member
from captionbench.captioning.outside import ReadyMade
from captionbench.core.hardware import pick_device
from captionbench.decoders.registry import decoder_class
from captionbench.encoders.loading import Encoder
from captionbench.experiment.forecast import Pending
from captionbench.experiment.inputs import SPEED_FILE
from captionbench.experiment.outside import wanted_photos, written_before
from captionbench.experiment.plan import Plan
from captionbench.experiment.rows import EncoderRow, JoinedRow
from captionbench.experiment.scoring import MOST_TO_FIT
from captionbench.experiment.timing import DecoderTrial, EncoderTiming, time_encoder, time_tuning
from captionbench.features.back_end import repays_compiling
from captionbench.features.cache import FeatureCache
from captionbench.features.records import read_speed
from captionbench.training.epochs import VALIDATION_SEARCH
from captionbench.training.objective import TeacherForcing
from captionbench.training.recipe import choose_config, choose_recipe
from captionbench.training.self_critical import Reward, SelfCritical

FORWARD_SHARE = 1 / 3  # of an update, which also goes backward
# Not measured, as that would take as long as the work: a step's start, and the metrics' programs.
SECONDS_TO_START = 2.0
SECONDS_TO_START_METRICS, SECONDS_TO_SCORE_A_PHOTO = 12.0, 0.012
BYTES_OF_A_SCORED_PHOTO = 1500


@dataclass(frozen=True)
class Estimate:
    """Both are None where a network cannot be built. The step itself will say why."""

    seconds: float | None = None
    bytes: int | None = None


@dataclass(frozen=True)
class _DecoderTiming:
    """Seconds for one image: of each kind of update, and of each kind of search."""

    update: float
    self_critical: float
    greedy: float
    beam: float
    parameters: int


def estimates_of(plan: Plan, steps: Sequence[Pending]) -> list[Estimate]:
    estimator, found = _Estimator(plan), []
    with torch.random.fork_rng(devices=[]):
        for step in steps:
            try:
                seconds, size = getattr(estimator, step.stage)(step)
                found.append(Estimate(round(SECONDS_TO_START + seconds, 1), round(size)))
            except Exception:  # as of a plug-in, or of a hub that cannot be reached
                found.append(Estimate())
    return found


class _Estimator:
    """A method for each stage, which gives a step's seconds and bytes."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._params, self._data = plan, plan.params, plan.folds[0].data
        self._device = pick_device(plan.params.runtime.device)
        self._train, self._val = (len(self._data.captions(split)) for split in ("train", "val"))
        self._folds = len(plan.folds)
        self._captions = sum(map(len, self._data.captions("train").values()))
        self._scored = len(plan.data.captions(plan.params.score.split))
        self._encoder, self._decoder = cache(self._time_encoder), cache(self._time_decoder)
        self._metrics_started = False

    def extract(self, step: Pending) -> tuple[float, float]:
        timing, rows = self._encoder(step.of[0]), len(self._plan.extracted(step.of[0]))
        return step.photos * timing.seconds, rows * _feature_bytes(timing)

    def train(self, step: Pending) -> tuple[float, float]:
        row, timing = self._params.decoders[step.of[1]], self._decoder(*step.of[:2])
        phases = [(choose_recipe(row.train, self._train, self._captions).epochs, timing.update)]
        if row.self_critical:  # Its first phase may be another row's.
            is_shared = replace(row, self_critical=None) in self._params.decoders.values()
            phases[: 1 if is_shared else 0] = [(row.self_critical.epochs, timing.self_critical)]
        seconds = sum(epochs * self._epoch(timing, update) for epochs, update in phases)
        return self._folds * seconds, self._folds * len(phases) * 4 * timing.parameters

    def finetune(self, step: Pending) -> tuple[float, float]:
        settings, label = self._params.finetune, step.of[0]
        encoder, decoder = self._encoder(label), self._decoder(*step.of[:2])
        tuning = self._plan.signs.measured(
            ["tuning", self._plan.signs.encoder(label), settings.share],
            lambda: time_tuning(self._network(label), self._device, settings.share, 8),
        )
        epoch = self._epoch(decoder, decoder.update + tuning) + self._val * encoder.seconds
        held_out = len(self._data.images) - self._train
        size = 4 * (encoder.parameters + decoder.parameters) + held_out * _feature_bytes(encoder)
        seconds = settings.epochs * epoch + held_out * encoder.seconds
        return self._folds * seconds, self._folds * size

    def score(self, step: Pending) -> tuple[float, float]:
        timing = self._decoder(*step.of[:2])
        return self._scoring(timing.beam, timing.greedy)

    def ensemble(self, step: Pending) -> tuple[float, float]:
        row = self._params.ensembles[step.of[0]]
        members: Sequence[Member] = row.members if row.weights else row.members[:MOST_TO_FIT]
        together = sum(self._decoder(cell.encoder, cell.decoder).beam for cell in members)
        seconds, size = self._scoring(together, 0)
        # A trial of the weights has about half of the members.
        trials = 0 if row.weights else self._folds * MOST_PICKS * len(members)
        return seconds + trials * self._val * together / 2, size

    def outside(self, step: Pending) -> tuple[float, float]:
        """A ready-made captioner's rate is known only once it has run."""
        label, writing = step.of[0], 0.0
        if isinstance(row := self._params.outside[label], ReadyMade):
            texts, folder = written_before(self._plan, label)
            if not folder or not (speed := read_speed(folder / SPEED_FILE)):
                raise LookupError(label)
            new = set(wanted_photos(self._plan).values()) - texts.keys()
            writing = len(new) / speed.images_per_second
        seconds, size = self._scoring(0, 0)
        return writing + row.runs * seconds, row.runs * size

    def _epoch(self, timing: _DecoderTiming, update: float) -> float:
        return self._train * update + self._val * (FORWARD_SHARE * timing.update + timing.greedy)

    def _scoring(self, search: float, maps: float) -> tuple[float, float]:
        searched = self._scored + self._folds * self._val * (self._params.score.split != "val")
        start, self._metrics_started = SECONDS_TO_START_METRICS * (not self._metrics_started), True
        seconds = start + searched * search + self._scored * (maps + SECONDS_TO_SCORE_A_PHOTO)
        return seconds, self._scored * BYTES_OF_A_SCORED_PHOTO

    def _network(self, label: str) -> Encoder:
        """Random weights are as fast as any, and need no download."""
        row = self._params.feature_rows[label]
        assert isinstance(row, EncoderRow)
        if not row.extract.weights_on_disk:
            row = replace(row, extract=replace(row.extract, weights="random"))
        return self._plan.load(row)

    def _time_encoder(self, label: str) -> EncoderTiming:
        row, plan = self._params.feature_rows[label], self._plan
        if isinstance(row, JoinedRow):  # Its encoders are steps of their own.
            parts = list(map(self._encoder, row.parts))
            regions = [max(one.regions[0] for one in parts), sum(one.regions[1] for one in parts)]
            return EncoderTiming(0, regions, [sum(one.pooled[0] for one in parts)], 0)
        if not isinstance(row, EncoderRow):  # Its shapes are known only once it is read.
            cache = FeatureCache(plan.features(label).path)
            return EncoderTiming(0, cache.region_shape, [cache.pooled_width], 0)

        def measure() -> dict[str, object]:
            files = [self._data.photos[image.id] for image in islice(self._data.images, 64)]
            how = (self._device, row.extract.precision, self._params.runtime.worker_count)
            network = self._network(label)
            openvino = repays_compiling(network.record, len(self._data.images))
            return asdict(time_encoder(network, files, *how, openvino))

        question = ["encoder", plan.signs.encoder(label), self._data.training_digest]
        return EncoderTiming(**plan.signs.measured(question, measure))

    def _time_decoder(self, encoder: str, decoder: str) -> _DecoderTiming:
        row, data, shapes = self._params.decoders[decoder], self._data, self._encoder(encoder)
        kind = decoder_class(row.name)
        by_kind = {"regions": shapes.regions, "region_mean": shapes.regions[1:]}
        shape = by_kind.get(kind.reads, shapes.pooled)

        def measure() -> dict[str, object]:
            words, captions = len(data.vocabulary), data.captions("train")
            config = choose_config(
                row.model, self._captions, words, shape[-1], kind.widest_auto_size, row.own
            )
            recipe = choose_recipe(row.train, self._train, self._captions)
            trial = DecoderTrial(
                kind(config), shape, captions, data.vocabulary, recipe, self._device
            )
            update, second = trial.seconds_to_train(TeacherForcing(), row.train.precision), 0.0
            if row.self_critical:
                reward = Reward(captions.values(), data.vocabulary)
                phase = SelfCritical(row.self_critical, reward)
                second = trial.seconds_to_train(phase, row.train.precision)
            greedy, beam = map(trial.seconds_to_search, (VALIDATION_SEARCH, self._params.caption))
            size = sum(tensor.numel() for tensor in trial.model.decoder.parameters())
            return asdict(_DecoderTiming(update, second, greedy, beam, size))

        settings = [asdict(row), asdict(self._params.caption), data.training_digest]
        question = ["decoder", self._plan.signs.decoder_kind(row.name), list(shape), *settings]
        return _DecoderTiming(**self._plan.signs.measured(question, measure))


def _feature_bytes(timing: EncoderTiming) -> int:
    return 2 * (math.prod(timing.regions) + math.prod(timing.pooled))
