"""`captionbench rank`: a shortlist of encoders, before any decoder is trained."""

import json
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from captionbench.choosing.lists import DEFAULT_LIST
from captionbench.cli.run import Overrides, Plugins
from captionbench.core.errors import UserError, exit_on_user_error


def rank(
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="Photos and captions. By default, the project's."),
    ] = None,
    encoder: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A name, a timm pattern such as 'convnext*', `paper` or `modern` (the default). "
            "May be repeated.",
        ),
    ] = None,
    minutes: Annotated[float, typer.Option(help="The time to spend, without downloads.")] = 10,
    photos: Annotated[
        int, typer.Option(help="The most photos for one encoder, 12 to 10,000.")
    ] = 2000,
    top: Annotated[int, typer.Option(help="How many encoders the shortlist has.")] = 3,
    seed: Annotated[int, typer.Option(help="Chooses the sample of photos.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="As for `run`. By default, the project, if this is one."),
    ] = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the encoders, and size their downloads.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the content of ranking.json and nothing else.")
    ] = False,
) -> None:
    """Rank encoders in minutes, by how well their features predict the captions."""
    from captionbench.choosing.ranking import Request, rank_in, rank_into
    from captionbench.experiment.layout import is_run_folder
    from captionbench.experiment.options import given_twice, refuse_grid, with_overrides
    from captionbench.experiment.params import (
        default_values,
        merged,
        overridden,
        plugins_of,
        project_here,
    )
    from captionbench.experiment.path_settings import as_setting
    from captionbench.experiment.run_folder import DEFAULT_OUT
    from captionbench.reporting.ranking import RANKING

    overrides = list(overrides or [])
    with exit_on_user_error(), redirect_stdout(sys.stderr) if as_json else nullcontext():
        if dry_run and as_json:
            raise UserError("--dry-run makes no ranking for --json to print. Give one of the two.")
        request = Request(encoder or [DEFAULT_LIST], minutes, photos, top, seed)
        changes = with_overrides({"plugins": plugins}, overrides)
        project = None if out else project_here()
        if not project or is_run_folder(project[0].root):
            found = rank_into(out or Path(DEFAULT_OUT), data, request, changes, dry_run)
        else:
            refuse_grid(changes)
            layout, own = project[0], merged(default_values(), project[1])
            values = overridden(own, overrides)
            if data and data.resolve() != layout.resolve(str(values["data"]["dir"])):
                if "dir" in changes.get("data", {}):
                    raise given_twice("The data", data, f"-S data.dir={values['data']['dir']}")
                overrides.append(f"data.dir='{as_setting(data, layout.root)}'")
            if plugins:
                added = [
                    as_setting(Path(p), layout.root) if p.endswith(".py") else p for p in plugins
                ]
                overrides.append(f"plugins={_quoted([*plugins_of(values), *added])}")

            def command(names: Sequence[str]) -> list[str]:
                grid = [f"encoder={names[0]}", f"compare=[{','.join(names[1:])}]", *overrides]
                return ["dvc", "exp", "run", *(word for one in grid for word in ("-S", one))]

            found = rank_in(layout, overridden(own, overrides), request, command, dry_run)
    if found:
        print(json.dumps(RANKING.header | found.stored(), indent=2) if as_json else f"\n{found!r}")


def _quoted(names: Sequence[Any]) -> str:
    """In a form that both YAML and DVC's `-S` read."""
    return "[" + ",".join(f"'{name}'" for name in names) + "]"
