"""Run a search's trials, and keep their outcomes for the next call."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

from captionbench.choosing.candidates import Field
from captionbench.choosing.costs import Costs, Rate
from captionbench.choosing.endings import Ending
from captionbench.choosing.moves import SCRATCH, Moves
from captionbench.choosing.predictability import kernel_of, ridge_fit, summary_of, word_targets
from captionbench.choosing.proposals import Photos, Proposals, Values
from captionbench.choosing.survey import surveyed
from captionbench.core.deadline import Clock, OutOfTime
from captionbench.core.disk import size_text
from captionbench.core.errors import UserError
from captionbench.core.storage import StoredFormat, content_digest, read_json_if_whole
from captionbench.datasets.problems import DataError
from captionbench.datasets.subset import shuffled
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import merged, parse_params
from captionbench.experiment.path_settings import without_folders
from captionbench.experiment.plan import Plan, PlannedModel, planned
from captionbench.experiment.steps.caption import Model
from captionbench.experiment.store.keeping import Force
from captionbench.reporting.phrases import and_list
from captionbench.reporting.search import Outcome, Standings, Trial
from captionbench.scoring.results import STATISTICS_FILE, read_statistics
from captionbench.scoring.totals import score_of

HISTORY = StoredFormat("trials", 1)
TOO_SLOW = "Stopped, as it would not have finished in time."


class Searcher(Standings):
    """`settled` is what an earlier call ended with."""

    def __init__(
        self, asked: Values, layout: Layout, field: Field, clock: Clock, force: Force | None
    ) -> None:
        self.clock, self.field, self._layout, self._force = clock, field, layout, force
        self._file, self._at_hand = layout.work / "trials.json", set[str]()
        self.settled: Ending | None = None
        self.survey = surveyed(asked, layout, clock.seconds / 60, force)
        settings = merged(asked, {"runtime": None, "data": {"dir": None}})
        names = field.encoders, field.decoders
        self._identity = content_digest([self.survey.files, settings, names])
        earlier = (not force and read_json_if_whole(self._file)) or {}
        is_same = HISTORY.header.items() <= earlier.items() and earlier["of"] == self._identity
        photos = Photos(**earlier["photos"]) if is_same else self.survey.photos
        self.proposals = Proposals(asked, field, photos)
        self.costs = Costs(self.proposals, {}, to_read_a_photo=self.survey.seconds_a_photo)
        self.outcomes: list[Outcome] = []
        if is_same:
            self._take_over(earlier)

    @property
    def missing(self) -> list[str]:
        """What could not be used, and why, with each cause told once."""
        by_cause = defaultdict(list)
        for one in self.outcomes:
            if one.problem not in ("", TOO_SLOW):
                by_cause[one.problem].append(one.trial.model)
        failed = (f"{and_list(own)} could not be used. {cause}" for cause, own in by_cause.items())
        return [*self.field.missing, *failed]

    def moves(self, left: float | None = None) -> Moves:
        return Moves(self.costs, self.outcomes, self.clock.seconds, left or self.clock.left)

    @contextmanager
    def plan(self, values: Values) -> Iterator[Plan]:
        with planned(values, self._layout, self._force) as whole:
            photos = self.proposals.photos
            whole.bench.photos_foreseen = photos.train + photos.val + photos.test
            is_a_trial = values["score"]["split"] == "val"
            yield Plan(whole.params, whole.bench, without_test=True) if is_a_trial else whole

    def run(self, trial: Trial) -> Outcome:
        """A model that fails is an outcome too. Faulty data is not."""
        started, outcome = self.clock.used, Outcome(trial, 0)
        try:
            self._fetch(trial)
            with self.plan(self.proposals.on_validation(trial)) as plan:
                (row,) = plan.models.values()
                outcome = self._train_and_score(trial, row)
        except OutOfTime:
            outcome = replace(outcome, problem=TOO_SLOW)
        except DataError:
            raise
        except UserError as error:
            if not self.scored and len(self.field.first_pairs + self.field.spare_pairs) == 1:
                raise
            cause = " ".join(str(getattr(error, "problem", error)).split())
            problem = without_folders(cause, self.proposals.asked, self._layout)
            outcome = replace(outcome, problem=problem)
        self.outcomes.append(replace(outcome, seconds=self.clock.used - started))
        if outcome.by_photo:
            self._note_as_stored(self.outcomes[-1])
            self._save()
        return self.outcomes[-1]

    def is_stored(self, values: Values) -> bool:
        with self.plan(values) as plan:
            plan.prepare.data  # noqa: B018
            with plan.bench.only_looking():
                return all(row.score.is_done() for row in plan.rows)

    def settle(self, ending: Ending) -> None:
        self.settled, leader = ending, self.leader
        self.outcomes = [replace(one, was_handed_over=one is leader) for one in self.outcomes]
        self._save()

    def _save(self) -> None:
        history = {
            "of": self._identity,
            "photos": asdict(self.proposals.photos),
            "outcomes": [one.stored() for one in self.scored],
            "rates": self.costs.rates,
            "settled": self.settled,
        }
        HISTORY.write_json(self._file, history)

    def _take_over(self, earlier: Mapping[str, Any]) -> None:
        """Only as far as the store still has the models."""
        self.outcomes = list(map(Outcome.from_stored, earlier["outcomes"]))
        while self.outcomes and not self._has_the_leader():
            self.outcomes.remove(self.leader)
        for outcome in self.outcomes:
            self._note_as_stored(outcome)
        self.costs.rates = {name: Rate(*rate) for name, rate in earlier["rates"].items()}
        if stored := earlier["settled"]:
            values, score, leader, fullness = stored
            asked = self.proposals.asked
            values["runtime"], values["data"]["dir"] = asked["runtime"], asked["data"]["dir"]
            if any(one.trial == Trial(*leader) for one in self.outcomes):
                self.settled = Ending(values, score, Trial(*leader), fullness)

    def _has_the_leader(self) -> bool:
        try:
            return self.is_stored(self.proposals.on_validation(self.leader.trial))
        except UserError:  # as when its extra is no longer installed
            return False

    def _note_as_stored(self, outcome: Outcome) -> None:
        trial, extracted = outcome.trial, self.costs.extracted
        self.costs.trained[trial] = outcome.epochs_run
        needed = trial.photos + self.proposals.photos.val
        extracted[trial.encoder] = max(extracted[trial.encoder], needed)

    def _fetch(self, trial: Trial) -> None:
        """Its weights, with the clock stopped. It also counts the features that are stored."""
        from captionbench.encoders.download_sizes import bytes_to_download

        if trial.encoder in self._at_hand:
            return
        values = {**self.survey.values, "encoder": trial.encoder, "decoders": [trial.decoder]}
        networks = parse_params(values, self._layout.work).encoders[trial.encoder].networks
        with self.clock.stopped():
            sizes = [bytes_to_download(one.name, one.extract) for one in networks]
        if None in sizes and not self.field.encoders:
            raise UserError("The weights are not on this machine, and their host does not answer.")
        with planned(values, self._layout) as plan:
            step = plan.features[trial.encoder]
            if any(size != 0 for size in sizes):
                known = sum(filter(None, sizes))
                size = size_text(known) if known else "of unknown size"
                print(f"Downloading {trial.encoder} ({size}), which is not counted.", flush=True)
                with self.clock.stopped():
                    step.check_source()
            stored = 0 if self._force else len(step.rows()) - step.amount()
        self.costs.extracted[trial.encoder] = max(self.costs.extracted[trial.encoder], stored)
        self._at_hand.add(trial.encoder)

    def _train_and_score(self, trial: Trial, row: PlannedModel) -> Outcome:
        # There must be a model, however late. After that, a short test must always remain possible.
        end = self.clock.end - self.moves().to_finish(trial, share=0) if self.scored else math.inf
        (model,), measuring = row.models, self.costs.measuring
        with measuring("extract", trial, end):
            model.source.output()
        with measuring("train", trial, end):
            curve = model.first.curves()[0]
        with measuring("reward", trial, end):
            model.last.output()
        with measuring("caption", trial, end):
            row.score.captions["val"][0].output()
        statistics = read_statistics(row.score.output().folder / STATISTICS_FILE)
        scores = score_of("cider", statistics.rows["val_cider"]).tolist()
        epochs = len(curve.read_text(encoding="utf-8").splitlines()) - 1
        by_photo = dict(zip(statistics.val_images, scores, strict=True))
        is_first = all(one.trial.encoder != trial.encoder for one in self.scored)
        is_ranked = is_first and not self.field.is_lora(trial.decoder)
        return Outcome(trial, 0, by_photo, epochs, _rank_score(model) if is_ranked else None)


def _rank_score(model: Model) -> float | None:
    """On the first trials' photos. Too few words in common leave none."""
    data = model.fold.data
    train = data.captions("train")
    ids = shuffled(train)[: SCRATCH.first_photos]
    words = [[word for text in train[i] for word in data.vocabulary.split(text)] for i in ids]
    with suppress(UserError):
        summaries = summary_of(model.source.features().open().read("regions", ids))
        return ridge_fit(kernel_of(summaries), word_targets(words)).score
    return None
