"""`captionbench init`: a git and DVC project of your own."""

from pathlib import Path
from typing import Annotated

import typer

from captionbench.core.errors import exit_on_user_error, some_of, warn


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It is made if need be.")],
    data: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Your photos and captions; by default, a demo set."),
    ] = None,
) -> None:
    """Lay out a project in DIR, or update one after an upgrade of captionbench."""
    from captionbench.core.installation import SOURCE_FILES, as_command, setup_command
    from captionbench.project.laying_out import lay_out
    from captionbench.scoring.tools import available_tools

    with exit_on_user_error():
        outcome = lay_out(folder.expanduser().resolve(), data and data.expanduser())
    for name in outcome.kept:
        warn(f"You have changed {name}, so it is kept. Merge this release's {name}.new into it.")
    for name in outcome.unused:
        advice = (
            " Move your change into a plug-in (docs/python.md)." if name.endswith(".py") else ""
        )
        warn(f"You have changed {name}, so it is kept, but this release does not use it.{advice}")
    if not outcome.is_new:
        changed = f"Updated {some_of(outcome.changed, 20)}. Commit that, and run `dvc repro`."
        print(changed if outcome.changed else f"{folder} is up to date.")
        return
    steps = {as_command("cd", folder): ""}
    if not outcome.committed:
        steps["git add . && git commit"] = "after a look at `git status`; experiments need a commit"
    if available_tools().warning("spacy"):
        steps[setup_command()] = "once: Java and a parser, for METEOR and SPICE"
    steps["captionbench doctor"] = "check the set-up"
    if data:
        steps["captionbench check"] = "see how your data is read"
    steps["dvc repro"] = (
        f"compare two encoders on {'your data' if data else 'a generated demo set'}"
    )
    if outcome.was_a_run:
        steps["dvc repro"] = "repeat the run, whose finished work is kept"
    print(f"Made a project in {folder}. Next:\n")
    for command, purpose in steps.items():
        print(f"  {command:<24}  # {purpose}" if purpose else f"  {command}")
    print("\nThen open metrics/report.html.")
    print(f"The settings are in params.yaml, and the manual is in {SOURCE_FILES / 'docs'}.")
