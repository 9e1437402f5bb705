"""`captionbench run`, `plan` and `clean`: the experiment without DVC, and its store."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from captionbench.core.errors import UserError, exit_on_user_error

if TYPE_CHECKING:
    from captionbench.experiment.layout import Layout

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set-param", "-S", metavar="KEY=VALUE", help="Change a parameter."),
]
Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="FILE|MODULE", help="Load a plug-in; may be repeated."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace an output file that this did not write.")
]
Project = Annotated[
    Path | None,
    typer.Argument(metavar="[DIR]", help="A project, or a run's --out. By default, the one here."),
]


def run(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder of photos and captions.")],
    encoder: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated.")
    ] = None,
    decoder: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated.")
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the results, and the store of finished work.")
    ] = Path("captionbench-run"),
    overrides: Overrides = None,
    plugins: Plugins = None,
    force: Annotated[bool, typer.Option("--force", help="Do finished work again.")] = False,
    minutes: Annotated[
        float | None,
        typer.Option(help="Search for so long, among any named ones. With no names, it is 20."),
    ] = None,
) -> None:
    """Find the best captioner for a folder, or compare the encoders and decoders that you name."""
    from captionbench.experiment.options import with_overrides
    from captionbench.runners import in_process

    with exit_on_user_error():
        options = {"encoders": encoder, "decoders": decoder, "plugins": plugins}
        settings = with_overrides(options, overrides or [])
        for key in settings.keys() & {"out", "force", "minutes"}:
            raise UserError(f"-S {key} names no setting. Use the option --{key}.")
        print(f"\n{in_process.run(data, out=out, force=force, minutes=minutes, **settings)!r}")


def plan(
    folder: Project = None,
    overrides: Overrides = None,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print only a list of {stage, name, why, seconds, bytes}."),
    ] = False,
) -> None:
    """Say what a run would do and why, with each step's time and disk. No output changes."""
    from captionbench.experiment.forecast import schedule_of, schedule_text
    from captionbench.experiment.params import overridden, read_yaml
    from captionbench.experiment.plan import planned

    with exit_on_user_error(), redirect_stdout(sys.stderr):
        layout = _layout(folder)
        values = overridden(read_yaml(layout.root / "params.yaml"), overrides or [])
        with planned(values, layout) as found:
            steps = schedule_of(found, with_bar=not as_json)
    print(json.dumps(steps, indent=2) if as_json else schedule_text(steps))


def clean(
    folder: Project = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what the store holds.")
    ] = False,
    all_projects: Annotated[
        bool,
        typer.Option("--all-projects", help="In a shared store, free other projects' work too."),
    ] = False,
) -> None:
    """Say what the store holds, and free this project's work that no present output is."""
    from captionbench.experiment.params import read_yaml
    from captionbench.experiment.plan import planned
    from captionbench.experiment.store.cleaning import clean_store

    with exit_on_user_error():
        layout = _layout(folder)
        with planned(read_yaml(layout.root / "params.yaml"), layout) as found:
            print(clean_store(found.bench, dry_run, all_projects))


def _layout(folder: Path | None) -> "Layout":
    from captionbench.experiment.layout import find_project, layout_of

    return layout_of(find_project((folder or Path()).resolve(strict=True), or_run=True))
