"""The extractions and trainings that DVC has neither done nor cached."""

import shlex
from contextlib import chdir
from pathlib import Path
from urllib.parse import quote

from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo
from dvc.stage import PipelineStage
from dvc.stage.cache import RunCacheNotFoundError

from captionbench.core.errors import UserError
from captionbench.runners.jobs import Job

# Each after those that it reads from.
KINDS = [side + kind for side in ("", "compare_") for kind in ("extract", "train", "finetune")]


def pending_jobs(root: Path, log_folder: Path) -> list[Job]:
    """Cached outputs are checked out on the way, for the jobs to read. `prepare` must have run."""
    jobs: dict[str, Job] = {}
    try:
        # DVC resolves a cached stage's paths from the current folder.
        with chdir(root), Repo(str(root)) as repository, lock_repo(repository):
            for stage in _heavy_stages(repository):
                read = (earlier.addressing for earlier in repository.index.graph.successors(stage))
                after = tuple(name for name in read if name in jobs)
                if after or not _restored(stage):
                    log = log_folder / f"{quote(stage.name, safe='@')}.log"
                    _, *arguments = shlex.split(stage.cmd)
                    job = Job(stage.name, Path(stage.wdir), tuple(arguments), after, log)
                    jobs[stage.addressing] = job
    except DvcException as error:
        raise UserError(f"DVC cannot tell what is left to do in {root}: {error}") from error
    return list(jobs.values())


def _heavy_stages(repository: Repo) -> list[PipelineStage]:
    """An encoder that is in both `encoder` and `compare` has each command twice, but runs once."""
    stages = [stage for stage in repository.index.stages if isinstance(stage, PipelineStage)]
    by_command: dict[str, PipelineStage] = {}
    for kind in KINDS:
        for stage in stages:
            if stage.name.startswith(f"{kind}@"):
                by_command.setdefault(stage.cmd, stage)
    return list(by_command.values())


def _restored(stage: PipelineStage) -> bool:
    """The steps that `dvc repro` takes before it runs a command."""
    if not stage.changed():
        return True
    stage.remove_outs()
    try:
        stage.repo.stage_cache.restore(stage)
    except RunCacheNotFoundError:
        return False
    return True
