"""Gather a plan's results, and all that bears on them, for the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from captionbench.core.storage import read_json_if_whole
from captionbench.datasets.prepared import SLICES
from captionbench.datasets.problems import printable
from captionbench.datasets.summary import SUMMARY
from captionbench.experiment.follow_up import FollowUp
from captionbench.experiment.layout import last_name
from captionbench.experiment.plan import Plan
from captionbench.experiment.repeating import repeat_of
from captionbench.experiment.steps.base import PlanStep
from captionbench.experiment.steps.prepare import REMARKS_FILE, SLICES_FILE
from captionbench.experiment.store.old_keys import model_description
from captionbench.reporting.comparison import Cell
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.ranking import read_ranking
from captionbench.reporting.report import ReportText, write_report
from captionbench.reporting.search import Search
from captionbench.scoring.lines import read_lines
from captionbench.scoring.results import STATISTICS_FILE, Statistics, read_statistics


def write_metrics(plan: Plan, metrics: Path, search: Search | None = None) -> ReportText:
    params, data, split = plan.params, plan.prepare.data, plan.params.score.split
    follow_up = FollowUp.finished(plan)
    scores = {Cell(*row.stored_as): row.score for row in follow_up.rows}
    models = {Cell(*cell): row.models[0] for cell, row in follow_up.models.items()}
    folds = [fold.data for fold in plan.prepare.folds]
    ranking = read_ranking(plan.bench.layout.home / "metrics")
    evidence = Evidence(
        {cell: score.output().folder for cell, score in scores.items()},
        read_lines(plan.lines.output().folder),
        follow_up.judge,
        data.captions(split),
        data.captions("train"),
        data.vocabulary,
        data.photos,
        {row.label: speed for row in plan.rows if (speed := row.speed())},
        repeat_of(plan, search),
        ranking if ranking and ranking.data == data.training_digest else None,
        nearest=_statistics(plan.nearest),
        untuned=_statistics(plan.untuned),
        slices=SLICES.read_json(data.folder / SLICES_FILE)["columns"],
        warnings=read_json_if_whole(data.folder / REMARKS_FILE)[1:],
        folds=[(fold.captions("train"), fold.captions(split)) for fold in folds],
        records={cell: model.source.features().record for cell, model in models.items()},
        final=_final_of(follow_up),
        last_run=read_json_if_whole(plan.bench.layout.metrics / "provenance.json") or {},
        search=search,
    )
    first, later = {}, {}  # The curves of later phases come last.
    for cell, model in models.items():
        first[cell], phases = model.last.curves()
        for phase, curve in phases.items():
            later[cell._replace(decoder=f"{cell.decoder} {phase}")] = curve
    results = {cell: score.result() for cell, score in scores.items()}
    name = printable(last_name(params.data.dir))
    summary = {"dir": name, **SUMMARY.read_json(data.folder / "summary.json")}
    return write_report(metrics, results, first | later, params.encoder, summary, evidence)


def _final_of(follow_up: FollowUp) -> dict[str, Any] | None:
    if not (final := follow_up.final()):
        return None
    cell, step = final
    return {**cell._asdict(), "training": model_description(step.output().folder)["training"]}


def _statistics(lines: Mapping[str, PlanStep]) -> dict[str, Statistics]:
    return {k: read_statistics(line.output().folder / STATISTICS_FILE) for k, line in lines.items()}
