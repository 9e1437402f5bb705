"""`captionbench compare`: is the difference between some result files, or experiments, real?"""

import json
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer

from captionbench.cli.score import (
    AsJson,
    CaptionColumns,
    CoreNlp,
    ImageColumn,
    Metrics,
    Photos,
    Plugins,
    ResultColumn,
    ResultImageColumn,
    Spice,
    SpiceCache,
    SpiceOption,
    TokenizerChoice,
    TokenizerOption,
)
from captionbench.core.errors import UserError, exit_on_user_error
from captionbench.datasets.problems import printable


def compare(
    references: Annotated[
        str,
        typer.Argument(metavar="REFERENCES", help="Human captions; or a DVC experiment's name."),
    ],
    results: Annotated[
        list[str],
        typer.Argument(
            metavar="RESULTS...",
            help="For each system a file; or its seeds, as NAME=FILE,FILE or a folder of them; or "
            "another experiment's name.",
        ),
    ],
    as_json: AsJson = False,
    group: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="A key of the references; its images go together."),
    ] = None,
    metrics: Metrics = None,
    spice: SpiceOption = Spice.SPACY,
    corenlp: CoreNlp = "auto",
    spice_cache: SpiceCache = "auto",
    tokenizer: TokenizerOption = TokenizerChoice.AUTO,
    plugins: Plugins = None,
    photos: Photos = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    result_image_column: ResultImageColumn = None,
    result_column: ResultColumn = None,
) -> None:
    """Score several result files, with 95% intervals and a paired test against the best.

    In a project, it also takes two DVC experiments or commits by name, or `workspace`.
    """
    from captionbench.core.plugins import plugins_loaded
    from captionbench.reporting.significance import significance_markdown
    from captionbench.scoring import api

    # The plug-ins stay loaded for the tables, which have their titles.
    with exit_on_user_error(), plugins_loaded(plugins or ()):
        given = _experiments([references, *results]) or (Path(references), _systems(results))
        comparison = api.compare(
            *given,
            metrics=metrics,
            group=group,
            spice=spice.value,
            tokenizer=tokenizer.value,
            corenlp=corenlp,
            spice_cache=spice_cache,
            photos=photos,
            image_column=image_column,
            caption_column=caption_column,
            result_image_column=result_image_column,
            result_column=result_column,
        )
        print(json.dumps(comparison, indent=2) if as_json else significance_markdown(comparison))


def _experiments(names: list[str]) -> tuple[Any, Any] | None:
    """The references and the systems, if these are no files and this is a project."""
    from captionbench.experiment.layout import find_project
    from captionbench.project.experiments import as_systems

    if any(Path(name).exists() or "=" in name for name in names):
        return None
    try:
        root = find_project(Path.cwd())
    except UserError:
        return None
    if len(set(names)) < len(names):
        raise UserError("An experiment is given twice. Name each once.")
    return as_systems(root, names)


def _systems(arguments: list[str]) -> dict[str, list[Path]]:
    """One that has no name gets the part of its path that tells it from the others."""
    unnamed = [text for text in arguments if "=" not in text or Path(text).exists()]
    folders = zip(*(Path(text).absolute().parent.parts for text in unnamed), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
    systems: dict[str, list[Path]] = {}
    for text in arguments:
        name, _, files = text.partition("=")
        if text in unnamed:
            name = "/".join(Path(text).absolute().parts[shared:])
        for own in [text] if text in unnamed else files.split(","):
            systems.setdefault(printable(name), []).extend(_runs_in(Path(own).expanduser()))
    paths = [path for own in systems.values() for path in own]
    whole = [path.resolve() for path in paths]
    if twice := [path for path, own in zip(paths, whole, strict=True) if whole.count(own) > 1]:
        raise UserError(f"{twice[0]} is given twice. Name each result file once.")
    return systems


def _runs_in(path: Path) -> list[Path]:
    """A row's folder of results has a folder for each seed."""
    if not path.is_dir():
        return [path]
    for pattern in ("seed*/captions.json", "captions.json", "*.json"):
        if found := sorted(path.glob(pattern)):
            return found
    raise UserError(
        f"{path} holds no seed*/captions.json and no JSON file. Name one system's folder, or list "
        "its seeds as NAME=FILE,FILE."
    )
