"""The `captionbench` command. Each command has a file, and defers its slow imports."""

from typing import Annotated

import typer

from captionbench import __version__
from captionbench.cli.caption import caption
from captionbench.cli.check import check
from captionbench.cli.compare import compare
from captionbench.cli.doctor import doctor
from captionbench.cli.download import download
from captionbench.cli.encoders import encoders
from captionbench.cli.export import export
from captionbench.cli.init import init
from captionbench.cli.rank import rank
from captionbench.cli.run import clean, plan, run
from captionbench.cli.score import score
from captionbench.cli.spread import spread
from captionbench.cli.study import study
from captionbench.core.process import tune_process

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    caption, check, clean, compare, doctor, download, encoders, export, init, plan, rank, run,
    score, spread, study,
):  # fmt: skip
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"captionbench {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    """Compare image encoders and caption decoders, and score captions."""


def main() -> None:
    tune_process()
    app(prog_name="captionbench")
