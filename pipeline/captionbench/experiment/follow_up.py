"""The work that follows from the table's validation scores: further seeds, or a final model."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from itertools import count, islice
from typing import TYPE_CHECKING, Any

from captionbench.captioning.members import Member, describe
from captionbench.datasets.leaks import leaked_in
from captionbench.datasets.prepared import read_image_groups
from captionbench.experiment.parallel_training import train_in_parallel
from captionbench.experiment.plan import PLACES, Plan, PlannedModel, PlannedRow, Task
from captionbench.experiment.steps.train import ModelStep
from captionbench.reporting.choice import best_cell
from captionbench.reporting.rows import Row

if TYPE_CHECKING:
    from captionbench.reporting.judging import Judge


class FollowUp:
    """`models` has the plan's, and those of the further seeds that `rounds` has come to so far."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.models = plan, dict(plan.models)

    @classmethod
    def finished(cls, plan: Plan) -> "FollowUp":
        """Whatever the store lacks of it is made."""
        follow_up = cls(plan)
        for _ in follow_up.rounds():
            pass
        return follow_up

    @property
    def rows(self) -> list[PlannedRow]:
        return [*self.models.values(), *self._plan.ensembles, *self._plan.outside]

    @cached_property
    def judge(self) -> "Judge":
        from captionbench.reporting.judging import Judge

        data = self._plan.prepare.data
        leaked = frozenset(leaked_in(data.summary, "val") + leaked_in(data.summary, "test"))
        folds = (fold.data for fold in self._plan.prepare.folds if fold.number is not None)
        tested_in = {image: n for n, fold in enumerate(folds) for image in fold.captions("test")}
        return Judge(read_image_groups(data.folder / "groups.json"), leaked, tested_in)

    def tasks(self) -> Iterator[Task]:
        """Each is known only once those before it are done."""
        for tasks in self.rounds():
            if not self._plan.bench.is_looking:
                train_in_parallel(tasks)
            yield from tasks
        if final := self.final():
            name = f"{describe(final[0])} on all photos"
            yield Task("follow_up", name=name, outputs={PLACES.final_model: final[1]})
        further = [cell._asdict() for cell in self.models if cell not in self._plan.models]
        listing = f"{json.dumps(further, indent=1)}\n"
        yield Task("follow_up", texts={PLACES.follow_up / "seeds.json": listing})

    def rounds(self) -> Iterator[list[Task]]:
        """The tasks of a round can be done side by side."""
        while self._may_add_seeds and (wanted := self._runs_wanted()):
            added = {
                cell: PlannedModel(self._plan, cell, PLACES.follow_up)
                for row, runs in wanted.items()
                for cell in self._further_cells(row, runs)
            }
            self.models |= added
            with self._plan.bench.only_looking():
                is_new = not all(model.score.is_done() for model in added.values())
            if is_new and not self._plan.bench.is_looking:
                names = ", ".join(row.name for row in wanted)
                print(
                    f"{len(added)} further seed(s), to tell a lead from luck: {names}.", flush=True
                )
            yield [task for model in added.values() for task in model.tasks]

    def final(self) -> tuple[Member, ModelStep] | None:
        """With folds, the best model's cell, and the step that trains it on all the photos."""
        if len(self._plan.prepare.folds) == 1 or not (best := best_cell(self.cells())):
            return None
        cell = Member(*(best[key] for key in Member._fields))
        return cell, self.models[cell].on_all_photos()

    def cells(self) -> list[dict[str, Any]]:
        """As provenance.json has them."""
        return [
            {**Member(*row.stored_as)._asdict(), **asdict(row.score.result())} for row in self.rows
        ]

    @property
    def may_train(self) -> bool:
        return bool(self.models) and (self._may_add_seeds or len(self._plan.prepare.folds) > 1)

    @property
    def _may_add_seeds(self) -> bool:
        """Listed seeds are the user's choice, and folds are several training runs already."""
        params = self._plan.params
        has_one_run = len(params.seeds) == len(self._plan.prepare.folds) == 1
        has_a_verdict = params.score.split == "test" and len(self._plan.rows) > 1
        return params.score.further_seeds and has_one_run and has_a_verdict

    def _runs_wanted(self) -> dict[Row, int]:
        from captionbench.scoring.further_seeds import runs_wanted
        from captionbench.scoring.results import STATISTICS_FILE, Statistics, read_statistics
        from captionbench.scoring.significance import resample_metrics

        runs: dict[Row, list[Statistics]] = {}
        for row in (*self.models.values(), *self._plan.outside):
            statistics = read_statistics(row.score.output().folder / STATISTICS_FILE)
            runs.setdefault(Row(*row.stored_as[:2]), []).append(statistics)
        trained = {Row(*cell[:2]) for cell in self.models}
        if not trained or not self.judge.has_enough(next(iter(runs.values()))[0]):
            return {}
        validation = resample_metrics(["val_cider"], runs, self.judge.groups, trained)
        return runs_wanted(validation["val_cider"], trained)

    def _further_cells(self, row: Row, runs: int) -> list[Member]:
        having = [cell for cell in self.models if cell[:2] == row]
        unused = (cell for seed in count() if (cell := Member(*row, seed)) not in having)
        return list(islice(unused, runs - len(having)))
