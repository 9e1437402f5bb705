"""What comes before any work: the checks, and the fingerprints by which DVC starts its stages."""

from dataclasses import asdict
from itertools import product
from threading import Thread
from typing import Any

from captionbench.core.errors import warn
from captionbench.core.installation import LIBRARY
from captionbench.core.storage import content_digest, file_digest, write_json
from captionbench.experiment.label_paths import as_path
from captionbench.experiment.layout import Layout, last_name
from captionbench.experiment.outputs import (
    FINGERPRINTS,
    OF_A_RUN,
    refuse_inputs_inside,
    refuse_strangers,
)
from captionbench.experiment.path_settings import keep_inputs_out_of_git, paths_in
from captionbench.experiment.plan import Plan, steps_by_task
from captionbench.experiment.store.restoring import restore

USED_BY_THE_REPORT = ("reporting", "captioning", "scoring", "features", "encoders", "datasets")


def check_outputs(plan: Plan) -> None:
    """Refuse a run that could destroy a file of the user's."""
    layout = plan.bench.layout
    refuse_inputs_inside(layout.root, paths_in(plan.params.given, layout))
    refuse_strangers(layout.root, *OF_A_RUN)


def check_before_work(plan: Plan) -> None:
    """All that is quick, so that a missing tool is no surprise hours later."""
    bench = plan.bench
    check_outputs(plan)
    Thread(target=lambda: bench.tools).start()  # It waits for a JVM.
    if "spice" in (score := plan.params.score.located(bench.layout.resolve)).keys:
        from captionbench.scoring.official_spice import OfficialSpice

        OfficialSpice(score.corenlp, score.spice_cache)
    keep_inputs_out_of_git(plan.params.given, bench.layout)


def preflight(plan: Plan, into: Layout) -> None:
    """Take in the outputs that are there, and read every step's settings."""
    bench, params, score = plan.bench, plan.params, plan.params.score
    restore(bench)
    for side, encoder in product(into.sides, params.idle_encoders):  # DVC asks for these.
        (side / "models" / as_path(encoder)).mkdir(parents=True, exist_ok=True)
    by_name = fingerprints(plan)
    FINGERPRINTS.remove(into.root)
    for name, fingerprint in by_name.items():
        write_json(into.fingerprint(name), fingerprint)
    if missing_tools := bench.tools.warning(score.spice, score.keys):
        warn(missing_tools)


def fingerprints(plan: Plan) -> dict[str, Any]:
    """By name. DVC starts a stage when its file changes, since a key then may have."""
    found: dict[str, dict[str, Any]] = {}
    for task, steps in steps_by_task(plan.tasks).items():
        if task.fingerprint:
            own = [{"kind": s.kind, "version": s.version, "settings": s.settings} for s in steps]
            noted = {"also": task.also_depends_on, "steps": own}
            # Once for all encoders and seeds, so that a new one starts no stage of the others.
            found.setdefault(task.fingerprint, {})[content_digest(noted)] = noted
    by_name = {name: {"tasks": list(tasks.values())} for name, tasks in found.items()}
    return {**by_name, "report": _of_the_report(plan)}


def _of_the_report(plan: Plan) -> dict[str, Any]:
    """It is quick and is not stored, so any change in its code may write it again."""
    params, ranking = plan.params, plan.bench.layout.home / "metrics" / "ranking.json"
    code = sorted(file for name in USED_BY_THE_REPORT for file in (LIBRARY / name).rglob("*"))
    code = [file for file in code if file.suffix in (".py", ".html", ".css", ".js")]
    return {
        "code": content_digest([file.read_text(encoding="utf-8") for file in code]),
        "ranking": file_digest(ranking) if ranking.is_file() else None,
        "data_dir": last_name(params.data.dir),
        "encoder": params.encoder,
        "rows": [row.stored_as for row in plan.rows],
        "finetuned": params.finetune.decoders,
        "outside": {label: asdict(variant) for label, variant in params.outside.items()},
    }
