"""`bayesband run`: a study from its file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from bayesband.cli.failures import VIOLATED
from bayesband.cli.options import Json
from bayesband.cli.output import announcing_compilation, keeping_stdout_clean, print_json, tell
from bayesband.errors import BayesbandError
from bayesband.extras import require_extra

CELL_FAILED = 3
_CONNECT_SECONDS = 10


def run(
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study's file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results and the report.")],
    workers: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Threads for compiled loops, and processes for the rest."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, such as tcp://127.0.0.1:8786.")
    ] = None,
    no_progress: Annotated[bool, typer.Option("--no-progress", help="Show no progress bar.")] = False,
    as_json: Json = False,
) -> None:
    """Run a study, or what is missing of it, and write its report.

    The exit status is 1 if a bound that applies is violated, 2 for bad input, and 3 if a cell failed.
    """
    if workers and scheduler:
        raise BayesbandError("give --workers or --scheduler, not both")
    from bayesband.studies import run_study

    with keeping_stdout_clean(), announcing_compilation(), _client(scheduler) as client:
        try:
            result = run_study(study, out, workers=workers, executor=client, progressbar=not no_progress)
        except KeyboardInterrupt:
            tell("finished runs are kept; the same command resumes the study")
            raise
    summary = result.summary
    report = out / "report.html"
    if as_json:
        cells = summary.astype(object).where(summary.notna(), None).to_dict("records")
        print_json({"report": report, "cells": cells, "failures": result.failures})
    else:
        typer.echo(f"{result!r}\n\nThe report is {report}")
    if result.failures:
        raise typer.Exit(CELL_FAILED)
    if "breaks_a_theorem" in summary and summary["breaks_a_theorem"].any():
        raise typer.Exit(VIOLATED)


@contextlib.contextmanager
def _client(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    require_extra("--scheduler", "distributed", "dask")
    import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BayesbandError(f'cannot reach a Dask scheduler at "{address}": {error}') from None
    with client:
        yield client
