"""A study as one HTML page, which needs no other file and no network."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bayesband.numerics.estimate import is_clearly_not_zero
from bayesband.reports.page import write_page
from bayesband.studies.figures import save_figures
from bayesband.studies.grid import Grid
from bayesband.studies.pairs import pairs_of
from bayesband.studies.summary import check_cells, summarise
from bayesband.studies.tasks import versions


def check_and_report(grid: Grid, results: xr.Dataset, folder: Path) -> pd.DataFrame:
    """Check each cell against its bounds. Return the summary."""
    reports = check_cells(grid, results)
    pairs = list(pairs_of(grid, results))
    summary = summarise(grid, results, reports, pairs)
    notes: dict[str, list[str]] = {}
    for cell, report in reports.items():
        for note in report.notes:
            notes.setdefault(note, []).append(cell.name)
    sections = save_figures(grid, reports, folder / "figures")
    write_report(
        "study.html",
        grid,
        summary,
        folder,
        sections=sections,
        notes=notes,
        pairs=pairs,
        is_clear=is_clearly_not_zero,
    )
    return summary


def write_report(template: str, grid: Grid, summary: pd.DataFrame, folder: Path, **values: Any) -> None:
    write_page(
        template,
        folder / "report.html",
        study=grid.study,
        axes=grid.axes,
        varied=[axis for axis, labels in grid.axes.items() if len(labels) > 1] or ["models"],
        variants=grid.variants,
        rows=[
            row | {"name": cell.name}
            for cell, row in zip(grid.cells, summary.to_dict("records"), strict=True)
        ],
        finished=sum(not cell.failure for cell in grid.cells),
        settings=json.dumps(grid.study.model_dump(exclude_none=True), indent=2, ensure_ascii=False),
        versions=versions(),
        **values,
    )
