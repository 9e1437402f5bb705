"""`captionbench compare`: is the difference between some result files real?"""

import json
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from captionbench.cli.score import CoreNlp, Spice, SpiceCache, TokenizerChoice
from captionbench.core.errors import UserError, exit_on_user_error, some_of, warn
from captionbench.datasets.problems import printable

if TYPE_CHECKING:
    from captionbench.scoring.coco_files import ReferenceFile
    from captionbench.scoring.comparing import Comparison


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
) -> None:
    """Score several result files, with 95% intervals and a paired test against the best."""
    from captionbench.reporting.significance import significance_markdown
    from captionbench.scoring.coco_files import read_groups, read_references, read_results
    from captionbench.scoring.comparing import compare_systems
    from captionbench.scoring.scorer import Scorer
    from captionbench.scoring.significance import LEAST_UNITS_TO_TRUST
    from captionbench.scoring.tools import available_tools

    with exit_on_user_error():
        file = read_references(references)
        systems = {name: read_results(path, file) for name, path in _named(results).items()}
        shared = _shared_references(file, systems)
        groups = read_groups(file, group) if group else None
        tools = available_tools()
        with Scorer(spice.value, tools, corenlp, spice_cache, tokenizer.value) as scorer:
            comparison = compare_systems(scorer, shared, systems, groups)
    if absent := comparison.signature.get("left_out") or tools.warning(spice.value):
        warn(absent)
    if comparison.units < LEAST_UNITS_TO_TRUST:
        warn(
            f"With only {comparison.units} images or groups, the intervals are somewhat too "
            "narrow. Compare on more, if you have them."
        )
    if not comparison.beats_the_constant:
        warn("No system beats one constant caption on CIDEr. Check that the images' ids agree.")
    print(
        json.dumps(_as_object(comparison), indent=2)
        if as_json
        else significance_markdown(comparison)
    )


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


def _shared_references(
    file: "ReferenceFile", systems: dict[str, dict[str, str]]
) -> dict[str, list[str]]:
    for name, captions in systems.items():
        if missing := [image for image in file.captions if image not in captions]:
            warn(
                f"{name} has no result for {len(missing)} of the {len(file.captions)} images in "
                f"{file.path}; they are left out for every system: {some_of(missing)}."
            )
    shared = {
        image: texts
        for image, texts in file.captions.items()
        if all(image in captions for captions in systems.values())
    }
    if len(shared) < 2:
        raise UserError(
            f"The result files have {len(shared)} image(s) in common, and a comparison needs two "
            "or more. Give results for the same images."
        )
    return shared


def _as_object(comparison: "Comparison") -> dict[str, Any]:
    content = asdict(comparison)
    for name, estimates in comparison.systems.items():
        for key, found in estimates.items():
            content["systems"][name][key]["worse_than_best"] = found.is_worse
    for estimates in content["lines"].values():
        for figures in estimates.values():
            del figures["p"]
    return content
