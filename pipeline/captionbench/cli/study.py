"""`captionbench study`: one of the ready-made experiments in studies/."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from captionbench.cli.spread import SchedulerAddress, WorkerCount
from captionbench.core.errors import UserError, exit_on_user_error

if TYPE_CHECKING:
    from captionbench.experiment.params import Params
    from captionbench.project.studies.workspace import Workspace


def study(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Without it, the studies are listed.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set-param", "-S", metavar="KEY=VALUE", help="Change a parameter."),
    ] = None,
    encoders: Annotated[
        str, typer.Option(metavar="A,B", help="Use these in place of the study's encoders.")
    ] = "",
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
    """Run a ready-made experiment, the papers' or ours, on data.dir, through DVC and its cache."""
    from captionbench.experiment.params import parse_params
    from captionbench.project.folders import ProjectFolders
    from captionbench.project.studies.definition import (
        plan_parameters,
        read_study,
        read_yaml,
        study_names,
    )
    from captionbench.project.studies.workspace import Workspace
    from captionbench.runners.dvc_project import find_project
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
        swapped = encoders.strip("[]").replace(",", " ").split()
        own = read_yaml(project / "params.yaml")
        values = plan_parameters(chosen, own, overrides or [], swapped, own_recipe)
        params = parse_params(values, ProjectFolders(project).work)
        workspace = Workspace(project, chosen.name)
        _check(params, workspace, ignore_disk)
        if dry_run:
            print("The checks passed. Leave out --dry-run to start.")
        else:
            from captionbench.project.studies.running import run_study

            folder = project / "metrics" / "studies" / chosen.name
            tables = run_study(chosen, values, params, workspace, folder, workers)
            print(f"\n{tables}\nSaved in {folder}")


def _check(params: "Params", workspace: "Workspace", ignore_disk: bool) -> None:
    from captionbench.project.folders import ProjectFolders
    from captionbench.project.readiness import check_readiness

    found = check_readiness(params, ProjectFolders(workspace.project))
    needed = max(0, found.feature_bytes + found.model_bytes - workspace.bytes_used())
    cache = workspace.cache_folder()
    free = shutil.disk_usage(
        next(place for place in (cache, *cache.parents) if place.exists())
    ).free
    print(
        f"Grid: {len(params.encoders)} encoder(s) x {len(params.decoders)} decoder(s) x "
        f"{len(params.seeds)} seed(s), on up to {found.images:,} images of {params.data.dir}.\n"
        f"Fine-tuned: {', '.join(params.finetune.decoders) or 'none'}.\n"
        f"Disk: about {_in_gb(found.feature_bytes)} of features and {_in_gb(found.model_bytes)} of "
        f"models; {_in_gb(free)} is free.",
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
    if needed > free and not ignore_disk:
        problems.append(
            f"The study needs about {_in_gb(needed)} more in {cache}. Free some, or lower "
            "data.limit, extract.grid or the number of encoders. If other runs have already cached "
            "much of it, add --ignore-disk."
        )
    if problems:
        raise UserError("The study was not started.\n" + "\n".join(problems))


def _in_gb(size: int) -> str:
    return f"{size / 1e9:,.2f} GB"
