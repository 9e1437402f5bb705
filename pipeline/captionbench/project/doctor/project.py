"""A project's settings, data, weights and disk."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from captionbench.core.disk import free_bytes, size_text
from captionbench.core.errors import UserError
from captionbench.core.installation import as_command
from captionbench.experiment.layout import Layout, find_project
from captionbench.experiment.params import Params, read_yaml
from captionbench.experiment.plan import Plan, planned
from captionbench.project.doctor.machine import Check
from captionbench.runners.template import is_outdated, update_command
from captionbench.scoring.official_spice import OfficialSpice


def check_project(start: Path) -> Iterator[Check]:
    try:
        root = find_project(start)
    except UserError:
        finding = "None here. In one, its settings, weights and disk are checked too."
        yield Check("Project", True, finding, "captionbench init DIR")
        yield Check("Disk", True, f"{size_text(free_bytes(start))} free")
        return
    yield _layout(root)
    layout = Layout(root, root)
    with ExitStack() as plugins:
        try:
            plan = plugins.enter_context(planned(read_yaml(root / "params.yaml"), layout))
            _check_tools_named_in(params := plan.params, layout)
        except (UserError, OSError) as error:
            yield Check("Settings", False, str(error))
            return
        sizes = f"{len(params.encoders)} encoder(s), {len(params.decoders)} decoder(s)"
        yield Check("Settings", True, sizes)
        yield from _inputs(plan)


def _layout(root: Path) -> Check:
    if is_outdated(root):
        finding = f"{root} was laid out by another release of captionbench."
        return Check("Project", False, finding, update_command(root))
    head = ["git", "-C", str(root), "rev-parse", "--verify", "HEAD"]
    if shutil.which("git") and subprocess.run(head, capture_output=True).returncode:
        remedy = f"{as_command('cd', root)} && git init && git add . && git commit -m Start"
        return Check("Project", False, f"{root} has no commit, which `dvc exp run` needs.", remedy)
    return Check("Project", True, str(root))


def _check_tools_named_in(params: Params, layout: Layout) -> None:
    from captionbench.core.hardware import pick_device

    pick_device(params.runtime.device)
    if params.score.spice == "official":
        score = params.score.located(layout.resolve)
        OfficialSpice(score.corenlp, score.spice_cache)


def _inputs(plan: Plan) -> Iterator[Check]:
    from captionbench.project.readiness import check_readiness

    params, layout = plan.params, plan.bench.layout
    try:
        found = check_readiness(plan)
    except UserError as error:
        yield Check(
            "Data",
            False,
            str(error),
            as_command("captionbench", "init", layout.root, "--data", "FOLDER"),
        )
        return
    finding = f"{found.images:,} images in {params.data.dir}"
    if found.images:
        yield Check("Data", True, f"{finding}; `captionbench check` reads their captions")
    else:
        yield Check("Data", False, f"{finding}.", "captionbench check")
    for label in params.encoders:
        problem = found.missing.get(label)
        yield Check("Weights", not problem, f"{label}: {problem}" if problem else label)
    needed, free = found.needed, free_bytes(layout.root)
    finding = f"{size_text(free)} free, and these settings need about {size_text(needed)} more"
    if needed <= free:
        yield Check("Disk", True, finding)
    else:
        finding += ". Lower extract.grid or data.limit, or drop the outputs of earlier settings."
        yield Check("Disk", False, finding, "captionbench clean && dvc gc --workspace")
