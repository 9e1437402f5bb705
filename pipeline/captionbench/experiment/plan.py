"""The plan: the table's rows, the steps that each takes, and the places of their outputs.

It is made once, from the parameters and the number of folds. Running, showing and spreading it only
read it. follow_up.py adds the work that depends on the scores.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

from captionbench.captioning.members import ENSEMBLE, Member, describe
from captionbench.captioning.outside import OUTSIDE
from captionbench.core.errors import UserError
from captionbench.core.plugins import plugins_loaded
from captionbench.core.storage import write_text
from captionbench.experiment.label_paths import as_path
from captionbench.experiment.layout import (
    Layout,
    features_file,
    lines_folder,
    model_folder,
    nearest_folder,
    result_folder,
    untuned_folder,
)
from captionbench.experiment.pairing import with_pairs
from captionbench.experiment.params import Params, parse_params, plugins_of
from captionbench.experiment.path_settings import with_judges_named
from captionbench.experiment.steps.base import PlanStep
from captionbench.experiment.steps.caption import CaptionAlone, CaptionSource, Model
from captionbench.experiment.steps.ensemble import CaptionTogether, ScoreTogether, Weigh
from captionbench.experiment.steps.extract import Extract
from captionbench.experiment.steps.features import FEATURES_FILE, FeatureStep
from captionbench.experiment.steps.finetune import finetuned
from captionbench.experiment.steps.lines import ScoreLines, ScoreNearest, ScoreUntuned
from captionbench.experiment.steps.prepare import (
    MOST_PHOTOS_TO_FOLD,
    MOST_PHOTOS_TO_FOLD_IF_TUNED,
    Fold,
    Prepare,
)
from captionbench.experiment.steps.score import Score
from captionbench.experiment.steps.self_critical import TrainSelfCritically
from captionbench.experiment.steps.train import ModelStep, Train
from captionbench.experiment.steps.yardstick import Yardstick
from captionbench.experiment.store.keeping import Force
from captionbench.experiment.workbench import Workbench
from captionbench.features.records import Speed

PLACES = Layout(Path(), Path())  # from the root of any project


@dataclass(eq=False)
class Task:
    """Some of the work of a `stage` of dvc.yaml, whose arguments begin its `subject`.

    `outputs` and `texts` are by their place. `name` is for the user, who is not told of a task
    without one. DVC starts the stage when the file `fingerprint` changes, which holds the settings
    of the task's steps, and `also_depends_on`.
    """

    stage: str
    subject: tuple[Any, ...] = ()
    name: str = ""
    _: KW_ONLY
    outputs: Mapping[Path, PlanStep] = field(default_factory=dict)
    texts: Mapping[Path, str] = field(default_factory=dict)
    before: Sequence[PlanStep] = ()  # steps that have no place
    needless_after: PlanStep | None = None
    fingerprint: str = ""
    also_depends_on: object = None

    @property
    def steps(self) -> list[PlanStep]:
        return [*self.before, *self.outputs.values()]

    @property
    def arguments(self) -> tuple[str, ...]:
        return tuple(map(str, self.subject))

    def is_needed(self) -> bool:
        return not (self.needless_after and self.needless_after.is_done())

    def do(self) -> None:
        """A step's `output` calls its `make`, unless the store has that work."""
        for step in self.steps if self.is_needed() else ():
            step.output()

    def put(self, locate: Callable[[Path], Path]) -> None:
        for place, step in self.outputs.items():
            step.put(locate(place))
        for place, text in self.texts.items():
            write_text(locate(place), text)


class Plan:
    """Its rows are made when first asked for, as only the data can tell if there are folds.

    A plan that is scored on validation may do `without_test` photos' features.
    """

    def __init__(self, params: Params, bench: Workbench, without_test: bool = False) -> None:
        self.params, self.bench = params, bench
        self.prepare = Prepare(bench, params.data.dir, params.data, _most_to_fold(params))
        self.yardstick = Yardstick(self.prepare, params.score, params.judges)
        self.lines = ScoreLines(bench, params.score.split, self.yardstick)
        self.features: dict[str, FeatureStep] = {}
        for label, variant in params.encoders_and_parts.items():
            self.features[label] = step = variant.step(label, self.prepare, self.features)
            if isinstance(step, Extract):
                step.is_for_lora = label in params.language_models
        for label, step in self.features.items() if without_test else ():
            if step.views == "none":  # which some of the photos do not get
                data = self.prepare.data
                learnt = set(data.learnt_from)
                self.features[label] = step.of_some([i for i in data.images if i.id in learnt])
        self.nearest = {
            label: ScoreNearest(bench, label, self.yardstick, self.features[label])
            for label in params.encoders
        }
        self.first_phases: dict[str, Train] = {}

    @cached_property
    def models(self) -> dict[Member, "PlannedModel"]:
        return {
            cell: PlannedModel(self, cell, self.side(cell.encoder)) for cell in self.params.cells
        }

    @cached_property
    def untuned(self) -> dict[str, ScoreUntuned]:
        """With the prompt of an encoder's first such row."""
        bench, search = self.bench, self.params.caption
        return {
            cell.encoder: ScoreUntuned(bench, cell.encoder, self.yardstick, first, search)
            for cell, row in reversed(self.models.items())
            if (first := row.models[0].first).decoder.is_lora
        }

    @cached_property
    def ensembles(self) -> list["PlannedEnsemble"]:
        return [PlannedEnsemble(self, label) for label in self.params.ensembles]

    @cached_property
    def outside(self) -> list["PlannedOutside"]:
        return [
            PlannedOutside(self, number, captions)
            for label, variant in self.params.outside.items()
            for number, captions in enumerate(
                variant.runs(label, self.prepare, self.yardstick.split)
            )
        ]

    @property
    def rows(self) -> list["PlannedRow"]:
        return [*self.models.values(), *self.ensembles, *self.outside]

    @cached_property
    def tasks(self) -> list[Task]:
        """In an order in which they can be run."""
        params = self.params
        followed_up = [params.score.further_seeds, [row.stored_as for row in self.rows]]
        return [
            Task("prepare", fingerprint="prepare", outputs={PLACES.prepared: self.prepare}),
            # Early, as a file's faults are quick to find.
            *_named_rows("outside", PLACES.outside, self.outside),
            *(task for label in params.encoders for task in self._tasks_of(label)),
            *(task for label in params.idle_encoders for task in self._idle_tasks_of(label)),
            *_named_rows("ensemble", PLACES.ensembles, self.ensembles),
            Task("follow_up", fingerprint="follow_up", also_depends_on=followed_up),
        ]

    def side(self, encoder: str) -> Path:
        return PLACES.sides[encoder != self.params.encoder]

    def by_split(self, step: Callable[[int, str], CaptionSource]) -> dict[str, list[CaptionSource]]:
        """For validation and the scored split, the `step` of each fold's number."""
        numbers = range(len(self.prepare.folds))
        return {split: [step(n, split) for n in numbers] for split in ("val", self.yardstick.split)}

    def _tasks_of(self, encoder: str) -> Iterator[Task]:
        side, features = self.side(encoder), self.features[encoder]
        for part in self.params.encoders[encoder].parts:
            before = [self.features[part]]
            yield Task("extract", (encoder, part), part, before=before, needless_after=features)
        outputs: dict[Path, PlanStep] = {features_file(side, encoder): features}
        yield Task(
            "extract", (encoder,), encoder, fingerprint=features.fingerprint, outputs=outputs
        )
        rows = (row for cell, row in self.models.items() if cell.encoder == encoder)
        tasks = (task for row in rows for task in row.tasks)
        yield from sorted(tasks, key=lambda task: task.stage == "score")
        yield from self._unpaired_tasks_of(encoder)
        outputs = {
            lines_folder(side, encoder): self.lines,
            nearest_folder(side, encoder): self.nearest[encoder],
        }
        if encoder in self.untuned:
            outputs[untuned_folder(side, encoder)] = self.untuned[encoder]
        yield Task("score", (encoder,), fingerprint="score", outputs=outputs)

    def _idle_tasks_of(self, encoder: str) -> Iterator[Task]:
        """DVC has stages for an encoder even when there is no decoder to read it."""
        side, note = self.side(encoder), "There are no features, as no decoder reads them.\n"
        texts = {features_file(side, encoder): note}
        yield Task("extract", (encoder,), fingerprint=f"encoders/{encoder}", texts=texts)
        yield from self._unpaired_tasks_of(encoder)
        outputs = {lines_folder(side, encoder): self.lines}
        yield Task("score", (encoder,), fingerprint="score", outputs=outputs)

    def _unpaired_tasks_of(self, encoder: str) -> Iterator[Task]:
        """DVC also has a stage for each cell of the grid that is no pair."""
        note = "There is no model, as this encoder has no language model to tune.\n"
        for cell in map(Member._make, product([encoder], self.params.decoders, self.params.seeds)):
            if not self.params.pairs(encoder, cell.decoder):
                texts = {model_folder(self.side(encoder), cell) / "unpaired.txt": note}
                yield Task("train", cell, fingerprint=f"decoders/{cell.decoder}", texts=texts)


class PlannedRow:
    """It yields captions, and knows which steps that takes.

    `label` names what looks at the photos. `stored_as` is its entry in the columns `encoder`,
    `decoder` and `seed`, which the stored tables have for rows of every kind.
    """

    label: str
    stored_as: tuple[str, str, int]
    score: Score
    tasks: list[Task]

    def speed(self) -> Speed | None:
        """Of what `label` names."""
        return self.score.captions["val"][0].speed()


class PlannedModel(PlannedRow):
    """An encoder with a decoder and a seed. It has a model for each fold."""

    def __init__(self, plan: Plan, cell: Member, side: Path) -> None:
        self.label, self.stored_as, self._plan, self._cell = cell.encoder, cell, plan, cell
        name, search = describe(cell), plan.params.caption
        self._is_tuned = is_tuned = cell.decoder in plan.params.finetune.decoders
        self.place = model_folder(side, cell, is_tuned)
        self.models = self._untuned = [self._trained(fold) for fold in plan.prepare.folds]
        trained = {m.fold.place_in(model_folder(side, cell)): m.last for m in self.models}
        task = partial(Task, subject=cell, name=name)
        self.tasks = [task("train", outputs=trained, fingerprint=f"decoders/{cell.decoder}")]
        if is_tuned:
            self.models = [finetuned(model, plan.params.finetune) for model in self.models]
            tuned: dict[Path, PlanStep] = {}
            for model in self.models:
                place = model.fold.place_in(self.place)
                tuned |= {place: model.last, place / FEATURES_FILE: model.source}
            self.tasks += [task("finetune", outputs=tuned, fingerprint=f"finetune/{cell.decoder}")]
        captions = plan.by_split(
            lambda fold, split: CaptionAlone(plan.bench, name, self.models[fold], split, search)
        )
        self.score = Score(plan.bench, name, captions, plan.yardstick, search)
        scored, which = {result_folder(side, cell): self.score}, [cell.decoder, cell.seed, is_tuned]
        self.tasks += [task("score", outputs=scored, fingerprint="score", also_depends_on=which)]

    def speed(self) -> Speed | None:
        return self._plan.features[self.label].speed()

    def on_all_photos(self) -> ModelStep:
        """The model that cross-validation has estimated the scores of."""
        model = self._trained(Fold(self._plan.prepare, "all"), like=self._untuned)
        if self._is_tuned:
            model = finetuned(model, self._plan.params.finetune, like=self.models)
        return model.last

    def _trained(self, fold: Fold, like: Sequence[Model] = ()) -> Model:
        plan, cell = self._plan, self._cell
        source, own = plan.features[cell.encoder], plan.params.decoders[cell.decoder]
        name, title = describe(cell), fold.title(f"{cell.encoder} {cell.decoder}")
        seed, firsts, lasts = (
            fold.own_seed(cell.seed),
            [m.first for m in like],
            [m.last for m in like],
        )
        first = Train(plan.bench, name, title, fold, source, own, seed, like=firsts)
        # A self-critical row shares it with the plain one.
        alike = repr([cell.encoder, cell.seed, fold.number, replace(own, self_critical=None)])
        first = plan.first_phases.setdefault(alike, first)
        if not own.self_critical:
            return Model(cell, title, first, first, source)
        second = TrainSelfCritically(plan.bench, name, title, first, own.self_critical, like=lasts)
        return Model(cell, title, first, second, source)


class PlannedEnsemble(PlannedRow):
    """Each fold has weights of its own."""

    def __init__(self, plan: Plan, label: str) -> None:
        bench, given, search = plan.bench, plan.params.ensembles[label], plan.params.caption
        members = {cell: plan.models[cell] for cell in given.members}
        scores = {cell: row.score for cell, row in members.items()}
        folds = list(zip(*(row.models for row in members.values()), strict=True))
        fitted = [] if given.weights else [Weigh(bench, label, m, scores, search) for m in folds]
        captions = plan.by_split(
            lambda n, split: CaptionTogether(
                bench, label, folds[n], scores, given.weights or fitted[n], split, search
            )
        )
        places = {cell: row.place for cell, row in members.items()}
        self.label, self.stored_as = label, (label, ENSEMBLE, plan.params.seeds[0])
        self.score = ScoreTogether(bench, label, captions, plan.yardstick, search, places)
        place = PLACES.ensembles / as_path(label)
        outputs: dict[Path, PlanStep] = {place: self.score}
        if fitted:
            outputs[place / "fitted"] = fitted[0]
        task = Task("ensemble", (label,), label, outputs=outputs, before=fitted)
        self.tasks = [replace(task, fingerprint="ensembles", also_depends_on=label)]


class PlannedOutside(PlannedRow):
    """One run of a captioner that is not trained here."""

    def __init__(self, plan: Plan, number: int, captions: CaptionSource) -> None:
        label, by_split = captions.label, {s: [captions] for s in ("val", plan.yardstick.split)}
        self.label, self.stored_as = label, (label, OUTSIDE, number)
        self.score = Score(plan.bench, label, by_split, plan.yardstick, plan.params.caption)
        place = PLACES.outside / as_path(label) / f"seed{number}"
        outputs = {place: self.score, place / "written": captions}
        task = Task("outside", (label, number), label, outputs=outputs)
        self.tasks = [replace(task, fingerprint="outside", also_depends_on=task.subject)]


def _most_to_fold(params: Params) -> int:
    if params.outside:  # A file of captions need have only the test split's.
        return 0
    is_tuned = params.finetune.decoders or any(row.is_lora for row in params.decoders.values())
    return MOST_PHOTOS_TO_FOLD_IF_TUNED if is_tuned else MOST_PHOTOS_TO_FOLD


def _named_rows(stage: str, folder: Path, rows: Sequence[PlannedRow]) -> list[Task]:
    """With a list of their names, or else DVC would warn of an empty folder."""
    names = json.dumps(list(dict.fromkeys(row.label for row in rows)), indent=1)
    listing = Task(stage, fingerprint=folder.name, texts={folder / "names.json": f"{names}\n"})
    return [listing, *(task for row in rows for task in row.tasks)]


@contextmanager
def planned(values: object, layout: Layout, force: Force | None = None) -> Iterator[Plan]:
    """`values` is the content of a params.yaml. Its plug-ins are loaded within the block."""
    plugins = plugins_of(values)
    with plugins_loaded(map(layout.plugin, plugins), layout.module_folder(plugins)):
        try:
            params = with_judges_named(parse_params(values, layout.work), layout)
            bench = Workbench(layout, params.runtime, force)
            params = with_pairs(params, bench)
        except UserError as error:
            if layout.base:  # They were given in a call, not in a file.
                raise
            raise UserError(f"params.yaml: {error}") from error
        with bench.store.user.running(), bench.scorers:
            yield Plan(params, bench)


def steps_by_task(tasks: Sequence[Task]) -> dict[Task, list[PlanStep]]:
    """Each task's steps, with those that they read and that no earlier stage has."""
    stages: dict[PlanStep, str] = {}

    def own(steps: Sequence[PlanStep], stage: str) -> Iterator[PlanStep]:
        for step in steps:
            if stages.setdefault(step, stage) == stage:
                yield step
                yield from own(list(step.needs()), stage)

    return {task: list(dict.fromkeys(own(task.steps, task.stage))) for task in tasks}
