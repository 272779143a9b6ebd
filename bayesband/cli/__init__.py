"""The command line. Commands import the library when they run, so that ``--help`` is quick."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from bayesband import __version__
from bayesband.cli.analyze import analyze
from bayesband.cli.check import check
from bayesband.cli.failures import Commands
from bayesband.cli.models import models
from bayesband.cli.run import run

app = typer.Typer(cls=Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _command in (models, check, analyze, run):
    app.command()(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"bayesband {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Bayesian bandits declared as PyMC models, with information ratios and regret bounds."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    # Reports hold Greek letters and users' labels, which a legacy code page cannot encode.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # The imports make a million objects that last to the end. Searching them for garbage takes most of a second.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    app(arguments, prog_name="bayesband")
