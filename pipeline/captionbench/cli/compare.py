"""`captionbench compare`: is the difference between some result files real?"""

import json
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from captionbench.cli.score import (
    CaptionColumns,
    CoreNlp,
    ImageColumn,
    Photos,
    Plugins,
    ResultColumn,
    ResultImageColumn,
    Spice,
    SpiceCache,
    TokenizerChoice,
)
from captionbench.core.errors import UserError, exit_on_user_error
from captionbench.datasets.problems import printable


def compare(
    references: Annotated[Path, typer.Argument(metavar="REFERENCES", help="Human captions.")],
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULTS...", help="A file for each system.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object and nothing else.")
    ] = False,
    group: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="A key of the references; its images go together."),
    ] = None,
    spice: Annotated[Spice, typer.Option(help="How to compute SPICE.")] = Spice.SPACY,
    corenlp: CoreNlp = "auto",
    spice_cache: SpiceCache = "auto",
    tokenizer: Annotated[
        TokenizerChoice, typer.Option(help="How to split captions.")
    ] = TokenizerChoice.AUTO,
    plugins: Plugins = None,
    photos: Photos = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    result_image_column: ResultImageColumn = None,
    result_column: ResultColumn = None,
) -> None:
    """Score several result files, with 95% intervals and a paired test against the best."""
    from captionbench.core.plugins import plugins_loaded
    from captionbench.reporting.significance import significance_markdown
    from captionbench.scoring import api

    # The plug-ins stay loaded for the tables, which have their titles.
    with exit_on_user_error(), plugins_loaded(plugins or ()):
        comparison = api.compare(
            references,
            _named(results),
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


def _named(paths: list[Path]) -> dict[str, Path]:
    """By the part of each path that tells it from the others."""
    whole = [path.absolute() for path in paths]
    if twice := [path for path, own in zip(paths, whole, strict=True) if whole.count(own) > 1]:
        raise UserError(f"{twice[0]} is given twice. Name each result file once.")
    folders = zip(*(path.parent.parts for path in whole), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
    return {
        printable("/".join(own.parts[shared:])): path
        for own, path in zip(whole, paths, strict=True)
    }
