"""`captionbench check`: what `prepare` would read in a data folder, and all that is wrong."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from captionbench.cli.run import Plugins
from captionbench.cli.score import TokenizerChoice
from captionbench.core.errors import UserError, exit_on_user_error

if TYPE_CHECKING:
    from captionbench.datasets.problems import Problem
    from captionbench.datasets.records import Dataset
    from captionbench.datasets.settings import DataSettings

_FLAGS = {
    "dir": "PATH",
    "caption_columns": "--caption-column",
    "image_column": "--image-column",
    "skip_bad_images": "--skip-bad-images",
    **{n: f"--{n}" for n in ("annotations", "splits", "group", "folds", "stratify", "tokenizer")},
}


def _setting(flag: str, metavar: str, name: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"As data.{name}.", show_default=False)


def check(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="PATH", help="The data folder. By default, the project's data.dir."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object and nothing else.")
    ] = False,
    annotations: Annotated[
        list[str] | None, _setting("--annotations", "FILE", "annotations; may be repeated")
    ] = None,
    image_column: Annotated[str | None, _setting("--image-column", "NAME", "image_column")] = None,
    caption_columns: Annotated[
        list[str] | None, _setting("--caption-column", "NAME", "caption_columns; may be repeated")
    ] = None,
    splits: Annotated[str | None, _setting("--splits", "auto|hash|COLUMN", "splits")] = None,
    group: Annotated[str | None, _setting("--group", "COLUMN", "group")] = None,
    folds: Annotated[int | None, _setting("--folds", "N", "folds")] = None,
    stratify: Annotated[str | None, _setting("--stratify", "COLUMN", "stratify")] = None,
    tokenizer: Annotated[TokenizerChoice | None, typer.Option(help="As data.tokenizer.")] = None,
    skip_bad_images: Annotated[
        bool, typer.Option("--skip-bad-images", help="As data.skip_bad_images.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Show what is read in a data folder, and every problem with its file and line.

    The project's own data.dir is read with the project's settings.
    """
    from captionbench.datasets.problems import merged
    from captionbench.datasets.summary import describe
    from captionbench.experiment.params import plugins_here

    options: dict[str, Any] = {
        "annotations": tuple(annotations or ()),
        "image_column": image_column,
        "caption_columns": tuple(caption_columns or ()),
        "splits": splits,
        "group": group,
        "folds": folds,
        "stratify": stratify,
        "tokenizer": tokenizer and tokenizer.value,
        "skip_bad_images": skip_bad_images,
    }
    with exit_on_user_error(), plugins_here(plugins):
        root, settings = _data_for(path)
        settings = replace(settings, **{name: value for name, value in options.items() if value})
        summary, dataset, problems = _examine(root, settings)
    errors = sum(problem.fatal for problem in problems)
    if as_json:
        listed = [_as_object(problem) for problem in problems]
        found = {"ok": not errors, **summary, "source": dataset and dataset.source}
        print(json.dumps({**found, "problems": listed}, indent=2))
    elif summary:
        typer.echo(describe(summary, dataset))
        if settings.folds == "auto" and len(summary["drawn_splits"]) == 2:
            typer.echo("If the photos are few, a run tests each in turn instead, in folds.")
    told = sorted(merged(problems), key=lambda problem: problem.fatal)
    for problem in told:
        typer.echo(f"{'error' if problem.fatal else 'warning'}: {problem}", err=True)
    named = [name for name in _FLAGS if any(f"data.{name}" in p.message for p in told)]
    if flags := ", ".join(f"data.{name} is {_FLAGS[name]}" for name in named):
        typer.echo(f"For this command, {flags}.", err=True)
    if len(told) < len(problems) and not as_json:
        typer.echo("Like problems are told once. --json lists each one.", err=True)
    if not as_json:
        errors = sum(problem.fatal for problem in told)
        outcome = f"cannot be used: {errors:,} error(s)" if errors else "is ready to use"
        typer.echo(f"The data {outcome}, {len(told) - errors:,} warning(s).")
    raise typer.Exit(1 if errors else 0)


def _data_for(path: Path | None) -> tuple[Path, "DataSettings"]:
    """The folder, by default the surrounding project's, and that project's settings if it is."""
    from captionbench.core.settings import parse_section
    from captionbench.datasets.settings import DataSettings
    from captionbench.experiment.params import project_here

    if project := project_here():
        layout, values = project
        try:
            settings = parse_section(DataSettings, values.get("data", {}), "data")
        except UserError as error:
            if path is None:
                raise UserError(f"{layout.root / 'params.yaml'}: {error}") from error
        else:
            if path is None or path.resolve() == layout.resolve(settings.dir):
                return layout.data_folder(settings.dir), settings
    if path is None:
        raise UserError(f"{Path.cwd()} is not in a captionbench project. Name the data's folder.")
    return path, DataSettings()


def _examine(
    root: Path, settings: "DataSettings"
) -> tuple[dict[str, Any], "Dataset | None", list["Problem"]]:
    from captionbench.core.runtime import RuntimeSettings
    from captionbench.datasets.problems import DataError, Problem
    from captionbench.datasets.summary import (
        caption_concerns,
        concerns,
        counts_of,
        summarise,
        vocabulary_for,
    )
    from captionbench.datasets.table import survey

    try:
        dataset = survey(root, settings, RuntimeSettings().worker_count)
    except DataError as error:
        return {}, None, error.problems
    summary, problems = counts_of(dataset), dataset.problems
    try:
        if dataset.captions["train"]:
            summary = summarise(dataset, vocabulary_for(dataset.captions, settings))
            found = caption_concerns(dataset) + concerns(summary)
            problems += [Problem("", None, concern, fatal=False) for concern in found]
    except UserError as error:
        problems.append(Problem("", None, str(error)))
    return summary, dataset, problems


def _as_object(problem: "Problem") -> dict[str, Any]:
    is_line = isinstance(problem.place, int)
    return {
        "severity": "error" if problem.fatal else "warning",
        "file": problem.file or None,
        "line": problem.place if is_line else None,
        "record": None if is_line else problem.place,
        "message": problem.message,
    }
