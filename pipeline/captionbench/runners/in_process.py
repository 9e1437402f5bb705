"""The whole plan in this process, with no git and no DVC."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from captionbench.captioning.members import Member
from captionbench.choosing.candidates import has_a_fixed_table
from captionbench.core.deadline import Clock
from captionbench.core.errors import UserError, warn
from captionbench.core.plugins import plugins_loaded
from captionbench.core.settings import Between, cast_value
from captionbench.experiment.best_model import BestModel
from captionbench.experiment.countdown import Countdown
from captionbench.experiment.follow_up import FollowUp
from captionbench.experiment.layout import Layout
from captionbench.experiment.options import with_encoders
from captionbench.experiment.outputs import OF_A_RUN
from captionbench.experiment.parallel_training import train_in_parallel, trainings_beside
from captionbench.experiment.params import default_values
from captionbench.experiment.plan import Plan, planned
from captionbench.experiment.preflight import check_before_work, check_outputs, preflight
from captionbench.experiment.run_folder import (
    DEFAULT_OUT,
    PathLike,
    Source,
    listed,
    opened,
    random_numbers_restored,
    write_params,
    write_params_unless_run,
)
from captionbench.experiment.store.keeping import Force
from captionbench.reporting.choice import best_cell, on_handing_over, row_of_cell

if TYPE_CHECKING:
    import pandas as pd

    from captionbench.captioning.captioner import Captioner
    from captionbench.reporting.report import ReportText
    from captionbench.reporting.run_record import Scored
    from captionbench.reporting.search import Search

MINUTES = 20
GRID = ("encoder", "compare", "decoders")


@dataclass(frozen=True, eq=False)
class Results:
    """`table` is comparison.csv, `report` the page's path, and `text` the tables as Markdown."""

    table: "pd.DataFrame"
    report: Path
    _text: "ReportText"
    _best: BestModel | None
    _plugins: tuple[str, ...]
    _device: str
    _scored: "Scored | None" = None

    @property
    def text(self) -> str:
        return self._text.markdown

    @cached_property
    def best(self) -> "Captioner":
        """The recommended model."""
        from captionbench.captioning.captioner import load

        if (best := self._best) is None:
            raise UserError(
                "This run trained no model that takes photos, as imported features do not."
            )
        if best.remark:
            warn(best.remark)
        return load(best.folder, best.weights, best.search, self._device, plugins=self._plugins)

    def export(self, out: PathLike, data_licence: str = "") -> Path:
        """Write `best` into a new folder, which `captionbench.load` opens on any machine."""
        from captionbench.experiment.exporting import write_with_card

        with plugins_loaded(self._plugins):
            return write_with_card(out, self.best, self._scored, data_licence)

    def __repr__(self) -> str:
        return f"{self._text.for_terminal}\nThe page to look at is {self.report}."

    def _repr_markdown_(self) -> str:
        from captionbench.reporting.markdown import as_text

        return f"{self.text}\nThe page to look at is {as_text(str(self.report))}."


def run(
    source: Source = None,
    /,
    encoders: str | Iterable[str] | None = None,
    decoders: str | Iterable[str] | None = None,
    seeds: int | Iterable[int] | None = None,
    out: PathLike = DEFAULT_OUT,
    *,
    plugins: PathLike | Iterable[PathLike] = (),
    force: bool = False,
    minutes: float | None = None,
    **sections: Any,
) -> Results:
    """Find the best captioner for photos and their captions, or compare named ones.

    With `minutes`, it searches for that long, among any encoders and decoders that are named. With
    none named it searches for 20. Otherwise it trains every encoder with every decoder.

    The photos are in a folder, a DataFrame, or Hugging Face's `Dataset` or `DatasetDict`.
    `sections` are those of params.yaml, as in `train={"epochs": 4}`, and so are the defaults. Work
    that an earlier run into `out` has done is not done again, unless `force` asks for that.
    """
    started = monotonic()
    if minutes is not None:
        minutes = cast_value(Annotated[float, Between(0.01, 1e6)], minutes, "minutes")
    changes = {"decoders": decoders, "seeds": seeds, "plugins": plugins or None, **sections}
    if encoders is not None:
        if names := listed(encoders):
            changes = with_encoders(names, changes)
        elif decoders is None or (decoders := listed(decoders)):
            raise UserError("encoders is empty. List at least one, or make decoders empty too.")
    forced = Force(uuid.uuid4().hex) if force else None
    with opened(source, changes, out) as (values, layout), random_numbers_restored():
        write_params_unless_run(values, layout)
        is_named = any(changes.get(key) is not None for key in GRID)
        if minutes is None and (is_named or has_a_fixed_table(values)):
            with planned(values, layout, forced) as plan:
                return _published(plan, values)
        minutes = minutes or MINUTES
        print(f"Searching for the best captioner, for up to {minutes:g} minutes.", flush=True)
        from captionbench.runners.within_minutes import search

        asked = values | {key: own for key, own in default_values().items() if key in GRID}
        clock = Clock(60 * minutes, started)
        return search(asked, layout, _names_in(changes, values), clock, forced, _published)


def _names_in(changes: Mapping[str, Any], values: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The encoders and the decoders that the call itself gives."""
    given = {key: listed(values[key]) if changes.get(key) is not None else [] for key in GRID}
    return [*map(str, given["encoder"] + given["compare"])], [*map(str, given["decoders"])]


def _published(plan: Plan, values: Mapping[str, Any], search: "Search | None" = None) -> Results:
    text = walk(plan, search)
    write_params(values, plan.bench.layout)
    return _results(plan, text)


def walk(plan: Plan, search: "Search | None" = None) -> "ReportText":
    """Every task in turn. The earlier outputs stay until the new ones are whole."""
    root, unfinished = plan.bench.layout.root, plan.bench.layout.unfinished
    check_before_work(plan)
    _remove_outputs(unfinished)
    prepare, *later = plan.tasks
    prepare.put(unfinished.root.joinpath)  # first, as it tells the user what the data holds
    preflight(plan, unfinished)
    countdown = Countdown(plan)
    with plan.bench.scorers:
        for task in chain(later, FollowUp(plan).tasks()):
            with countdown.at(task):
                train_in_parallel(trainings_beside(plan, task))
                task.do()
            task.put(unfinished.root.joinpath)
        from captionbench.experiment.report import write_metrics

        text = write_metrics(plan, unfinished.metrics, search)
    check_outputs(plan)  # again, as hours may have passed
    for output in OF_A_RUN:
        output.replace(root, unfinished.root)
    _remove_outputs(unfinished)
    return text


def _remove_outputs(layout: Layout) -> None:
    for output in OF_A_RUN:
        output.remove(layout.root)


def _results(plan: Plan, text: "ReportText") -> Results:
    from captionbench.reporting.comparison import read_comparison
    from captionbench.reporting.run_record import scored_in

    layout, params, best, scored = plan.bench.layout, plan.params, None, None
    follow_up = FollowUp.finished(plan)
    cells, final = follow_up.cells(), follow_up.final()
    if found := best_cell(cells):
        cell = Member(*(found[key] for key in Member._fields))
        own = (network.extract for network in params.encoders[cell.encoder].networks)
        weights = next((layout.resolve(one.weights) for one in own if one.weights_on_disk), None)
        # The store's copy, which a later run into the same folder leaves as it is.
        folder = (final[1] if final else follow_up.models[cell].models[0].last).output().folder
        best = BestModel(
            folder, params.caption, weights, row_of_cell(found).name, on_handing_over(cells)
        )
        scored = scored_in(layout.metrics, cell._asdict(), is_final=bool(final))
    table = read_comparison(layout.metrics / "comparison.csv")
    plugins = tuple(map(layout.plugin, params.plugins))
    page = layout.metrics / "report.html"
    return Results(table, page, text, best, plugins, params.runtime.device, scored)
