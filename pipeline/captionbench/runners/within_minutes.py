"""Search for the best captioner until a deadline, and leave an ordinary run of it."""

import io
import math
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import chain
from statistics import fmean
from time import monotonic
from typing import Generic, TypeVar

from captionbench.choosing.candidates import field_for
from captionbench.choosing.endings import richer_tables
from captionbench.choosing.moves import SHARE_PLANNED
from captionbench.choosing.proposals import Values
from captionbench.choosing.searching import Searcher
from captionbench.core.deadline import Clock, OutOfTime, until
from captionbench.core.errors import UserError
from captionbench.core.plugins import plugins_loaded
from captionbench.datasets.problems import DataError, printable
from captionbench.experiment.follow_up import FollowUp
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import plugins_of
from captionbench.experiment.plan import Plan
from captionbench.experiment.store.keeping import Force
from captionbench.reporting.choice import ranked_rows
from captionbench.reporting.phrases import and_list
from captionbench.reporting.search import Outcome, Search

Result = TypeVar("Result")
Publish = Callable[[Plan, Values, Search], Result]


def search(
    asked: Values,
    layout: Layout,
    names: tuple[Sequence[str], Sequence[str]],
    clock: Clock,
    force: Force | None,
    publish: Publish[Result],
) -> Result:
    """`names` are the encoders and decoders that limit it. `publish` writes a plan's outputs."""
    plugins = plugins_of(asked)
    with plugins_loaded(map(layout.plugin, plugins), layout.module_folder(plugins)):
        searcher = Searcher(asked, layout, field_for(asked, layout, *names), clock, force)
        return _Run(searcher, layout, publish).to_the_end()


class _Run(Generic[Result]):
    def __init__(self, searcher: Searcher, layout: Layout, publish: Publish[Result]) -> None:
        self._searcher, self._layout, self._publish = searcher, layout, publish
        self._clock, self._proposals = searcher.clock, searcher.proposals
        # The score of what the folder holds, if that is of this search.
        self._published = searcher.settled.get("score", -math.inf)

    def to_the_end(self) -> Result:
        try:
            self._try_models()
            values, score, untried = self._ending()
        except (KeyboardInterrupt, DataError):
            if self._searcher.scored and self._searcher.leader.score > self._published + 1e-6:
                self._say("Stopping. The best model so far is being saved; Ctrl-C skips that.")
                self._publish_the_leader()
            if self._searcher.scored:
                self._say(f"The model is in {self._layout.root}. The same command goes on.")
            raise
        self._say("Writing the report.")
        return self._publish_as(values, score, untried)

    def _try_models(self) -> None:
        searcher, photos = self._searcher, self._proposals.photos
        self._say(
            f"There are {photos.train:,} training photos, and {photos.val:,} judge the trials."
        )
        if searcher.scored:
            self._say(f"Going on from an earlier search. {_leading(searcher.leader)}")
        while trial := searcher.moves().best():
            self._say(f"Trying {trial}.")
            outcome = searcher.run(trial)
            told = outcome.problem or f"It scores {outcome.score:.1f} CIDEr on validation."
            if searcher.scored:
                told += (
                    " It leads." if searcher.leader is outcome else f" {_leading(searcher.leader)}"
                )
            self._say(told)
            if searcher.scored and not (self._layout.metrics / "provenance.json").exists():
                self._publish_the_leader()
        if not searcher.scored:
            causes = "".join(f"\n- {cause}" for cause in searcher.field.missing)
            raise UserError(
                f"No model could be trained.{causes}\nWithout a network, set extract.weights to a "
                "folder with an encoder's weights, as docs/encoders.md says."
            )

    def _ending(self) -> tuple[Values, float, str]:
        """The fullest table that there is time for, its score, and what more time would go to."""
        searcher, leader, clock = self._searcher, self._searcher.leader, self._clock
        further = searcher.moves(left=100 * clock.seconds).best()
        untried = str(further) if further else ""
        endings = [(self._proposals.on_validation(leader.trial), leader.score)]
        test = searcher.moves().test_photos(leader.trial, clock.left)
        self._say(f"Testing the leader on {test:,} photos that no trial has seen.")
        endings += self._worked_out(self._proposals.table_of([leader.trial], test))
        if len(endings) == 1 or test < self._proposals.photos.test:
            untried = untried or "the test photos"
        else:
            photos = leader.trial.photos + self._proposals.photos.val + test
            searcher.costs.extracted[leader.trial.encoder] = photos
            tables = list(richer_tables(searcher.costs, searcher.scored, searcher.can_fold))
            fitting = [table for table in tables if table[1] <= SHARE_PLANNED * clock.left]
            if fitting:
                self._say(f"There is time for {and_list([table[2] for table in fitting])}.")
                endings += self._worked_out(fitting[-1][0])
            left_out = tables[len(fitting) :] or fitting[-1:] * (len(endings) < 3)
            untried = untried or (left_out[0][2] if left_out else "")
        # It never ends with less than an earlier call did.
        earlier, floor = searcher.settled.get("values"), searcher.settled.get("score", -math.inf)
        good = [ending for ending in endings if ending[1] >= floor - 1e-6]
        if earlier and (not good or good[-1] is endings[0]) and leader.score <= floor + 1e-6:
            earlier = {**earlier, "runtime": self._proposals.asked["runtime"]}
            good += [(earlier, floor)] if searcher.is_stored(earlier) else []
        return *(good or endings)[-1], untried

    def _worked_out(self, values: Values) -> list[tuple[Values, float]]:
        """With the recommended row's score on validation. Empty if the time runs out."""
        end = self._clock.end - self._searcher.costs.to_report
        with suppress(OutOfTime), self._searcher.plan(values) as plan:
            follow_up = FollowUp(plan)
            for task in chain(plan.tasks, follow_up.tasks()):
                with until(end):
                    task.do()
            cells = next(iter(ranked_rows(follow_up.cells()).values()))
            return [(values, fmean(cell["scores"]["val_cider"] for cell in cells))]
        self._say("The time ran out for that.")
        return []

    def _publish_the_leader(self) -> None:
        """With its validation scores only, so that the folder has a model if the search is cut."""
        leader, started = self._searcher.leader, monotonic()
        values = self._proposals.on_validation(leader.trial)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            self._publish_as(values, leader.score, "the rest of its trials", is_final=False)
        self._searcher.costs.to_report = monotonic() - started

    def _publish_as(
        self, values: Values, score: float, untried: str, is_final: bool = True
    ) -> Result:
        searcher, field = self._searcher, self._searcher.field
        names = [f"--encoder={n}" for n in field.encoders] + [
            f"--decoder={n}" for n in field.decoders
        ]
        minutes, asked = self._clock.seconds / 60, self._proposals.asked
        told = Search(minutes, searcher.outcomes, untried, field.missing, asked, names)
        with searcher.plan(values) as plan:
            result = self._publish(plan, values, told)
        self._published = score
        if is_final:
            searcher.settled = {"values": values, "score": score}
            searcher.save()
        return result

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(round(self._clock.used), 60)
        print(f"[{minutes}:{seconds:02}] {printable(text)}", flush=True)


def _leading(leader: Outcome) -> str:
    return f"The leader is {leader.trial}, with {leader.score:.1f}."
