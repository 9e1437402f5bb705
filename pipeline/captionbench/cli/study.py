"""`captionbench study`: one of the ready-made experiments in studies/."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from captionbench.cli.run import Overrides
from captionbench.cli.spread import SchedulerAddress, WorkerCount
from captionbench.core.disk import free_bytes, lack_of_room, size_text
from captionbench.core.errors import UserError, exit_on_user_error

if TYPE_CHECKING:
    from captionbench.experiment.plan import Plan


def study(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Without it, the studies are listed.")
    ] = None,
    overrides: Overrides = None,
    encoders: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Use these in place of the study's encoders."),
    ] = None,
    own_recipe: Annotated[
        bool, typer.Option("--own-recipe", help="Train as params.yaml says, not as the paper did.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check parameters, weights and disk, then stop.")
    ] = False,
    ignore_disk: Annotated[
        bool, typer.Option("--ignore-disk", help="Start even if the disk seems too small.")
    ] = False,
    spread: Annotated[
        bool, typer.Option("--spread", help="Extract and train as `captionbench spread` does.")
    ] = False,
    worker_count: WorkerCount = None,
    scheduler: SchedulerAddress = None,
) -> None:
    """Run a ready-made experiment, the papers' or ours, on data.dir and the project's store."""
    from captionbench.experiment.layout import Layout, find_project
    from captionbench.experiment.outputs import study_output
    from captionbench.experiment.params import read_yaml
    from captionbench.experiment.plan import planned
    from captionbench.project.studies.definition import plan_parameters, read_study, study_names
    from captionbench.runners.jobs import Workers

    with exit_on_user_error():
        project = find_project(Path.cwd())
        if name is None:
            names = study_names(project / "studies")
            width = max(map(len, names), default=0)
            for each in names:
                print(f"{each:<{width}}  {read_study(project / 'studies', each).title}")
            return
        chosen = read_study(project / "studies", name)
        spread = spread or worker_count is not None or scheduler is not None
        workers = Workers(worker_count, scheduler) if spread else None
        swapped = re.findall(r"[^\s,\[\]]+", ",".join(encoders or ()))
        own = read_yaml(project / "params.yaml")
        values = plan_parameters(chosen, own, overrides or [], swapped, own_recipe)
        layout = Layout(project / "data" / "studies" / chosen.name, project)
        with planned(values, layout) as plan:
            _check(plan, ignore_disk)
        if dry_run:
            print("The checks passed. Leave out --dry-run to start.")
        else:
            from captionbench.project.studies.running import run_study

            tables = run_study(chosen, values, layout, workers)
            print(f"\n{tables}\nSaved in {project / study_output(chosen.name).folder}")


def _check(plan: "Plan", ignore_disk: bool) -> None:
    from captionbench.project.readiness import check_readiness

    params, cache = plan.params, plan.bench.store.root
    found = check_readiness(plan)
    print(
        f"Grid: {len(params.encoders)} encoder(s) x {len(params.decoders)} decoder(s) x "
        f"{len(params.seeds)} seed(s), on up to {found.images:,} images of {params.data.dir}.\n"
        f"Fine-tuned: {', '.join(params.finetune.decoders) or 'none'}.\n"
        f"Disk: about {size_text(found.feature_bytes)} of features and "
        f"{size_text(found.model_bytes)} of models; {size_text(free_bytes(cache))} is free.",
        flush=True,
    )
    problems = [f"- {label}: {problem}" for label, problem in found.missing.items()]
    if found.missing:
        ready = [label for label in params.encoders if label not in found.missing]
        problems.append(
            f"{len(found.missing)} of {len(params.encoders)} encoders cannot be loaded. To go on "
            f"with {'the rest' if ready else 'another'}, add --encoders "
            f"{','.join(ready) or 'resnet50'}"
        )
    remedy = (
        "Free some, or lower data.limit, extract.grid or the number of encoders. If other runs "
        "have already cached much of it, add --ignore-disk."
    )
    if not ignore_disk and (problem := lack_of_room("The study", found.needed, cache, remedy)):
        problems.append(problem)
    if problems:
        raise UserError("The study was not started.\n" + "\n".join(problems))
