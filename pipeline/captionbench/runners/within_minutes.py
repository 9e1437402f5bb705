"""Search for the best captioner until a deadline, and leave an ordinary run of it."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import chain
from statistics import fmean
from time import monotonic
from typing import Generic, TypeVar

from captionbench.choosing.candidates import field_for
from captionbench.choosing.endings import Ending, richer_tables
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

    def to_the_end(self) -> Result:
        searcher = self._searcher
        try:
            self._try_models()
            ending, untried = self._ending()
        except (KeyboardInterrupt, DataError):
            if searcher.scored:
                if (ending := self._fullest([self._untested()])) is not searcher.settled:
                    self._say("Stopping. The best model so far is being saved; Ctrl-C skips that.")
                    self._publish_quietly(ending)
                    searcher.settle(ending)
                self._say(f"The model is in {self._layout.root}. The same command goes on.")
            raise
        self._say("Writing the report.")
        result = self._publish_as(ending, untried)
        searcher.settle(ending)
        return result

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
                self._publish_quietly(self._untested())
        if not searcher.scored:
            causes = "".join(f"\n- {cause}" for cause in searcher.missing)
            raise UserError(
                f"No model could be trained.{causes}\nWithout a network, set extract.weights to a "
                "folder with an encoder's weights, as docs/encoders.md says."
            )

    def _ending(self) -> tuple[Ending, str]:
        """The fullest table that there is time for, and what more time would go to."""
        searcher, photos, clock = self._searcher, self._proposals.photos, self._clock
        leader, further = searcher.leader.trial, searcher.moves(left=100 * clock.seconds).best()
        test = searcher.moves().test_photos(leader, clock.left)
        self._say(f"Testing the leader on {test:,} photos that no trial has seen.")
        values = self._proposals.table_of([leader], test)
        endings = [self._untested(), *self._worked_out(values, test / photos.test)]
        tables = []
        if endings[-1].fullness == 1:
            searcher.costs.extracted[leader.encoder] = leader.photos + photos.val + test
            tables = list(richer_tables(searcher.costs, searcher.scored, searcher.survey.can_fold))
        if fitting := [table for table in tables if table[1] <= SHARE_PLANNED * clock.left]:
            self._say(f"There is time for {and_list([table[2] for table in fitting])}.")
            endings += self._worked_out(fitting[-1][0], 1 + len(fitting))
        ending = self._fullest(endings)
        reached = max(ending.fullness, endings[-1].fullness)
        left_out = ["the test photos", *(table[2] for table in tables)][int(reached) :]
        if further and further[:3] == leader[:3] and not further.rewarded:
            return ending, f"more epochs of {further.model}"
        return ending, str(further or next(iter(left_out), ""))

    def _untested(self) -> Ending:
        leader = self._searcher.leader
        return Ending(self._proposals.on_validation(leader.trial), leader.score, leader.trial, 0)

    def _worked_out(self, values: Values, fullness: float) -> list[Ending]:
        """Empty if the time runs out."""
        end = self._clock.end - self._searcher.costs.to_report
        with suppress(OutOfTime), self._searcher.plan(values) as plan:
            follow_up = FollowUp(plan)
            for task in chain(plan.tasks, follow_up.tasks()):
                with until(end):
                    task.do()
            cells = next(iter(ranked_rows(follow_up.cells()).values()))
            score = fmean(cell["scores"]["val_cider"] for cell in cells)
            return [Ending(values, score, self._searcher.leader.trial, fullness)]
        self._say("The time ran out for that.")
        return []

    def _fullest(self, endings: list[Ending]) -> Ending:
        """Never one that scores less than an earlier call's, if that is still in the store."""
        searcher = self._searcher
        if not (earlier := searcher.settled) or not searcher.is_stored(earlier.values):
            return endings[-1]
        good = [earlier, *(one for one in endings if one.score >= earlier.score - 1e-6)]
        return max(good, key=lambda one: (one.leader == searcher.leader.trial, one.fullness))

    def _publish_quietly(self, ending: Ending) -> None:
        """So that the folder has a model if the search goes no further."""
        started = monotonic()
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            self._publish_as(ending, "the rest of its trials")
        self._searcher.costs.to_report = monotonic() - started

    def _publish_as(self, ending: Ending, untried: str) -> Result:
        searcher, field = self._searcher, self._searcher.field
        names = [f"--encoder={name}" for name in field.encoders]
        names += [f"--decoder={name}" for name in field.decoders]
        minutes, asked = self._clock.seconds / 60, self._proposals.asked
        told = Search(minutes, searcher.outcomes, untried, searcher.missing, asked, names)
        with searcher.plan(ending.values) as plan:
            return self._publish(plan, ending.values, told)

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(round(self._clock.used), 60)
        print(f"[{minutes}:{seconds:02}] {printable(text)}", flush=True)


def _leading(leader: Outcome) -> str:
    return f"The leader is {leader.trial}, with {leader.score:.1f}."
