"""`captionbench export`: one folder that captions on any machine."""

from pathlib import Path
from typing import Annotated

import typer

from captionbench.cli.run import Plugins
from captionbench.core.disk import bytes_under, size_text
from captionbench.core.errors import exit_on_user_error


def export(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="A model's or an ensemble's folder, or a run's. By default, the best one here.",
        ),
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The encoder's, as in extract.weights.")
    ] = None,
    data_licence: Annotated[
        str, typer.Option(metavar="TEXT", help="That of the photos and captions, for the card.")
    ] = "",
    plugins: Plugins = None,
) -> None:
    """Write a trained model, its encoder and a model card into a folder that works offline."""
    from captionbench.experiment import exporting
    from captionbench.experiment.params import plugins_here

    with exit_on_user_error(), plugins_here(plugins):
        folder = exporting.export(out, model, weights, data_licence)
    size = size_text(bytes_under(folder))
    print(f"Exported to {folder} ({size}). Its README.md is the model card.")
