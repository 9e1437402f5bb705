"""Gather a plan's results, and all that bears on them, for the report."""

from pathlib import Path

from captionbench.core.storage import read_json_if_whole
from captionbench.datasets.prepared import SLICES, read_image_groups
from captionbench.datasets.problems import printable
from captionbench.datasets.summary import SUMMARY
from captionbench.experiment.layout import last_name
from captionbench.experiment.plan import Plan
from captionbench.experiment.repeating import repeat_of
from captionbench.experiment.steps.prepare import REMARKS_FILE, SLICES_FILE
from captionbench.reporting.comparison import Cell
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.ranking import read_ranking
from captionbench.reporting.report import write_report
from captionbench.scoring.lines import read_lines
from captionbench.scoring.results import STATISTICS_FILE, read_statistics


def write_metrics(plan: Plan, metrics: Path) -> str:
    """Returns the tables' text."""
    params, data, split = plan.params, plan.prepare.data, plan.params.score.split
    scores = {Cell(*row.cell): row.score for row in plan.rows}
    models = {Cell(*cell): row.models[0] for cell, row in plan.models.items()}
    nearest = {label: step.output().folder for label, step in plan.nearest.items()}
    folds = [fold.data for fold in plan.prepare.folds]
    ranking = read_ranking(plan.bench.layout.home / "metrics")
    evidence = Evidence(
        {cell: score.output().folder for cell, score in scores.items()},
        read_lines(plan.lines.output().folder),
        read_image_groups(data.folder / "groups.json"),
        data.captions(split),
        data.captions("train"),
        data.vocabulary,
        data.photos,
        {row.cell.encoder: speed for row in plan.rows if (speed := row.speed())},
        ranking if ranking and ranking.data == data.training_digest else None,
        nearest={label: read_statistics(own / STATISTICS_FILE) for label, own in nearest.items()},
        slices=SLICES.read_json(data.folder / SLICES_FILE)["columns"],
        warnings=read_json_if_whole(data.folder / REMARKS_FILE)[1:],
        folds=[(fold.captions("train"), fold.captions(split)) for fold in folds],
        repeat=repeat_of(plan),
        records={cell: model.source.features().record for cell, model in models.items()},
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
