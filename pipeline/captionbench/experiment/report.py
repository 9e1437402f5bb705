"""Gather a plan's results, and all that bears on them, for the report."""

import io
import subprocess
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from captionbench.core.installation import as_command
from captionbench.core.storage import read_json_if_whole
from captionbench.datasets.prepared import SLICES, read_image_groups
from captionbench.datasets.problems import printable
from captionbench.datasets.summary import SUMMARY
from captionbench.experiment.layout import last_name
from captionbench.experiment.options import as_overrides, as_value
from captionbench.experiment.params import default_values, merged
from captionbench.experiment.path_settings import with_last_names
from captionbench.experiment.plan import Plan
from captionbench.experiment.steps.base import PlanStep
from captionbench.experiment.steps.prepare import REMARKS_FILE, SLICES_FILE
from captionbench.reporting.comparison import Cell
from captionbench.reporting.evidence import Evidence, Repeat
from captionbench.reporting.ranking import read_ranking
from captionbench.reporting.report import write_report
from captionbench.scoring.lines import read_lines
from captionbench.scoring.results import STATISTICS_FILE, Statistics, read_statistics

SEEDS_TO_SETTLE = 3


def write_metrics(plan: Plan, metrics: Path) -> str:
    """Returns the tables' text."""
    params, data, split = plan.params, plan.prepare.data, plan.params.score.split
    scores = {Cell(*row.stored_as): row.score for row in plan.rows}
    models = {Cell(*cell): row.models[0] for cell, row in plan.models.items()}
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
        {row.label: speed for row in plan.rows if (speed := row.speed())},
        ranking if ranking and ranking.data == data.training_digest else None,
        nearest=_statistics(plan.nearest),
        untuned=_statistics(plan.untuned),
        slices=SLICES.read_json(data.folder / SLICES_FILE)["columns"],
        warnings=read_json_if_whole(data.folder / REMARKS_FILE)[1:],
        folds=[(fold.captions("train"), fold.captions(split)) for fold in folds],
        repeat=_repeat_of(plan),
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


def _statistics(lines: Mapping[str, PlanStep]) -> dict[str, Statistics]:
    return {k: read_statistics(line.output().folder / STATISTICS_FILE) for k, line in lines.items()}


def _repeat_of(plan: Plan) -> Repeat:
    """How to make the run again. Paths are cut short, since the page is for passing on."""
    params = plan.params
    values = with_last_names(merged(default_values(), params.given), plan.bench.layout)
    values["caption"]["beam"] = params.caption.beam  # which a study changes
    del values["runtime"]
    text, yaml = io.StringIO(), YAML()
    yaml.default_flow_style = None
    yaml.dump(values, text)

    def command(values: Mapping[str, Any]) -> str:
        return as_command("captionbench", "run", values["data"]["dir"], *as_overrides(values))

    unused = (seed for seed in range(2 * SEEDS_TO_SETTLE) if seed not in params.seeds)
    seeds = [*params.seeds, *unused][: max(SEEDS_TO_SETTLE, len(params.seeds))]
    with_seeds, commit = command({**values, "seeds": seeds}), ""
    if plan.bench.layout.base is None:  # in a project
        commit = _commit(plan.bench.layout.home)
        if plan.bench.layout.root.joinpath("dvc.yaml").is_file():
            with_seeds = as_command("dvc", "exp", "run", "-S", f"seeds={as_value(seeds)}")
    return Repeat(command(values), with_seeds, text.getvalue(), commit, date.today().isoformat())


def _commit(repository: Path) -> str:
    """Empty without git, or before a first commit."""
    try:
        command = ["git", "rev-parse", "--short", "HEAD"]
        return subprocess.check_output(
            command, cwd=repository, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
