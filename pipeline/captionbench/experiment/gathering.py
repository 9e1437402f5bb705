"""Gather a plan's results, and all that bears on them, for the report."""

from pathlib import Path

from captionbench.captioning.members import ENSEMBLE
from captionbench.captioning.outside import OUTSIDE
from captionbench.core.storage import read_json_if_whole
from captionbench.datasets.prepared import SLICES, read_image_groups
from captionbench.datasets.problems import printable
from captionbench.datasets.summary import SUMMARY
from captionbench.experiment.inputs import SLICES_FILE, SPEED_FILE
from captionbench.experiment.making import CURVE_FILE, REMARKS_FILE, SECOND_CURVE_FILE
from captionbench.experiment.outside import speed_of
from captionbench.experiment.path_settings import last_name
from captionbench.experiment.plan import Plan
from captionbench.experiment.repeating import repeat_of
from captionbench.experiment.scoring import Scoring
from captionbench.features.records import read_speed
from captionbench.reporting.comparison import Cell
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.ranking import read_ranking
from captionbench.reporting.report import write_report
from captionbench.scoring.lines import read_lines
from captionbench.scoring.results import STATISTICS_FILE, read_result, read_statistics


def write_metrics(plan: Plan, scoring: Scoring, metrics: Path) -> str:
    """Returns the tables' text."""
    params, data, split = plan.params, plan.data, plan.params.score.split
    steps = {Cell(*cell): scoring.result(cell) for cell in plan.cells()}
    steps |= {Cell(e, ENSEMBLE, params.seeds[0]): scoring.ensemble(e) for e in params.ensembles}
    for label, row in params.outside.items():
        steps |= {Cell(label, OUTSIDE, n): scoring.outside(label, n) for n in range(row.runs)}
    folders = {cell: plan.get(step).folder for cell, step in steps.items()}
    speeds = {e: read_speed(plan.features(e).path.with_name(SPEED_FILE)) for e in params.encoders}
    speeds |= {label: speed_of(plan, label) for label in params.outside}
    nearest = {e: plan.get(scoring.nearest(e)).folder / STATISTICS_FILE for e in params.encoders}
    ranking = read_ranking(plan.layout.home / "metrics")
    evidence = Evidence(
        folders,
        read_lines(plan.get(scoring.lines()).folder),
        read_image_groups(data.folder / "groups.json"),
        data.captions(split),
        data.captions("train"),
        data.vocabulary,
        data.photos,
        {label: speed for label, speed in speeds.items() if speed},
        ranking if ranking and ranking.data == data.training_digest else None,
        nearest={encoder: read_statistics(file) for encoder, file in nearest.items()},
        slices=SLICES.read_json(data.folder / SLICES_FILE)["columns"],
        warnings=read_json_if_whole(data.folder / REMARKS_FILE)[1:],
        folds=[(fold.data.captions("train"), fold.data.captions(split)) for fold in plan.folds],
        repeat=repeat_of(plan),
        records={Cell(*cell): plan.folds[0].model(cell)[1].record for cell in plan.cells()},
    )
    results = {cell: read_result(folder / "result.json") for cell, folder in folders.items()}
    name = printable(last_name(params.data.dir))
    summary = {"dir": name, **SUMMARY.read_json(data.folder / "summary.json")}
    curves = _curves(plan.folds[0])
    return write_report(metrics, results, curves, params.encoder, summary, evidence)


def _curves(plan: Plan) -> dict[Cell, Path]:
    """Those of later phases come last."""
    first, later = {}, {}
    for cell in plan.cells():
        trained = plan.get(plan.train(cell))
        first[Cell(*cell)] = trained.folder / CURVE_FILE
        if plan.is_tuned(cell):
            phase = Cell(cell.encoder, f"{cell.decoder} fine-tuning", cell.seed)
            later[phase] = plan.get(plan.finetune(cell)).folder / CURVE_FILE
        elif SECOND_CURVE_FILE in trained.files:
            phase = Cell(cell.encoder, f"{cell.decoder} self-critical", cell.seed)
            later[phase] = trained.folder / SECOND_CURVE_FILE
    return first | later
