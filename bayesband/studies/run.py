"""A study from its file to its report."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

from bayesband.limits import whole_number
from bayesband.simulation.progress import progress
from bayesband.storage import netcdf
from bayesband.studies.grid import Grid, make_grid
from bayesband.studies.pairs import COLUMNS
from bayesband.studies.report import check_and_report
from bayesband.studies.results import RESULTS_FORMAT, assemble
from bayesband.studies.schedule import Backlog, StudyPlayer
from bayesband.studies.schema import read_study
from bayesband.studies.store import Chunks, locked
from bayesband.studies.summary import write_csv
from bayesband.studies.trials import summarise_and_report

_OF_THE_BOUNDS = ("tightest_bound", "tightest_verdict", "uniform_regret", "bound", "verdict", "applies")
_OF_A_TRIAL = (
    "success",
    "success_se",
    "false_success",
    "false_success_se",
    "futility",
    "equivalence",
    "size",
)


@dataclass(frozen=True, repr=False, eq=False)
class StudyResult:
    """What a study found. It prints as a table.

    Attributes
    ----------
    results
        The runs of every cell, as in ``results.nc``.
    summary
        A row for each cell, as in ``summary.csv``.
    failures
        The cause of each failure, by the cell's name. It is empty if every cell finished.
    """

    results: xr.Dataset
    summary: pd.DataFrame
    failures: dict[str, str]

    def __repr__(self) -> str:
        varied = [axis for axis, size in self.results["failure"].sizes.items() if size > 1] or ["models"]
        if "rules" in self.results.dims:
            table = self.summary[[*varied, *_OF_A_TRIAL]]
        else:
            differences = [name for name in COLUMNS.values() if self.summary[name].notna().any()]
            paired = [name + suffix for name in differences for suffix in ("", "_se")]
            stops = ["stopped", "stop_round", "stop_correct"] * ("stop_round" in self.results)
            table = self.summary[[*varied, "regret", "regret_se", *paired, *_OF_THE_BOUNDS, *stops]]
            table = table.assign(applies=["" if pd.isna(each) else each for each in table["applies"]])
        text = table.to_string(index=False, na_rep="", float_format="{:.4g}".format)
        return "\n".join([text, *(f"{name} failed: {cause}" for name, cause in self.failures.items())])


def run_study(
    study: str | os.PathLike | Mapping[str, Any],
    out: str | os.PathLike,
    *,
    workers: int | None = None,
    executor: Any = None,
    progressbar: bool = True,
) -> StudyResult:
    """Play every cell of a study's grid, and write its results, summary, figures and report.

    Runs that `out` already holds are not played again. A mistake in the study raises before any run starts.
    A cell that fails does not raise: the others finish, and the result lists it.

    Parameters
    ----------
    study
        A TOML file, or a mapping with the same keys. Paths start from the file's folder, or for a mapping
        from the working folder.
    out
        The folder to write in. It is made if need be.
    workers, executor, progressbar
        As for `simulate`. They never change a result.

    Examples
    --------
    >>> model = {"model": "bernoulli", "arms": 3}
    >>> study = {"horizon": 50, "runs": 20, "models": [model], "policies": ["thompson", "ids"]}
    >>> bb.run_study(study, "first").summary["policies"].tolist()
    ['thompson', 'ids']
    """
    workers = None if workers is None else whole_number("workers", workers, 1)
    grid = make_grid(*read_study(study))
    with locked(out) as folder:
        results = assemble(
            grid, _completed(grid, Chunks(folder, grid.study.runs), workers, executor, progressbar)
        )
        netcdf.write(results, folder / "results.nc", *RESULTS_FORMAT)
        summary = (summarise_and_report if grid.study.is_a_trial else check_and_report)(grid, results, folder)
        write_csv(summary, folder / "summary.csv")
    return StudyResult(results, summary, {cell.name: cell.failure for cell in grid.cells if cell.failure})


def _completed(grid: Grid, chunks: Chunks, workers: int | None, executor: Any, progressbar: bool) -> Chunks:
    # Cells that differ only in their labels are played once.
    distinct = {cell.key: cell for cell in grid.cells if not cell.failure}
    backlogs = [Backlog(cell, missing) for key, cell in distinct.items() if (missing := chunks.resume(key))]
    total = len(distinct) * grid.study.runs
    with progress("Runs", total, progressbar, total - sum(each.left for each in backlogs)) as advance:
        StudyPlayer(chunks.save, advance).play(backlogs, workers, executor)
    for cell in grid.cells:
        cell.failure = cell.failure or distinct[cell.key].failure
    return chunks
