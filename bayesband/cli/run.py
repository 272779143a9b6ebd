"""`bayesband run`: a study from its file."""

import contextlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from bayesband.errors import BayesbandError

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
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Run a study, or what is missing of it, and write its report.

    The exit status is 1 if a bound that applies is violated, 2 for bad input, and 3 if a cell failed.
    """
    if workers and scheduler:
        raise BayesbandError("give --workers or --scheduler, not both")
    from bayesband.studies import run_study

    with _client(scheduler) as client:
        try:
            result = run_study(study, out, workers=workers, executor=client, progressbar=not no_progress)
        except KeyboardInterrupt:
            typer.echo("Finished runs are kept; the same command resumes the study.", err=True)
            raise
    summary, report = result.summary, out / "report.html"
    if as_json:
        rows = summary.astype(object).where(summary.notna(), None).to_dict("records")
        cells = [{name: _finite(value) for name, value in row.items()} for row in rows]
        typer.echo(json.dumps({"report": str(report), "cells": cells, "failures": result.failures}))
    else:
        typer.echo(f"{result!r}\n\nThe report is {report}")
    if result.failures:
        raise typer.Exit(3)
    if ((summary["verdict"] == "violated") & summary["applies"]).any():
        raise typer.Exit(1)


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextlib.contextmanager
def _client(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise BayesbandError('--scheduler needs Dask; pip install "bayesband[dask]"') from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BayesbandError(f'cannot reach a Dask scheduler at "{address}": {error}') from None
    with client:
        yield client
