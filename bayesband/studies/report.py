"""A study as one HTML page, which needs no other file and no network."""

import json
from pathlib import Path

import pandas as pd

from bayesband.bounds.report import BoundReport
from bayesband.reports.page import write_page
from bayesband.studies.figures import save_figures
from bayesband.studies.grid import Cell, Grid
from bayesband.studies.tasks import versions


def write_report(grid: Grid, summary: pd.DataFrame, reports: dict[Cell, BoundReport], folder: Path) -> None:
    notes: dict[str, list[str]] = {}
    for cell, report in reports.items():
        for note in report.notes:
            notes.setdefault(note, []).append(cell.name)
    write_page(
        "study.html",
        folder / "report.html",
        study=grid.study,
        axes=grid.axes,
        varied=[axis for axis, labels in grid.axes.items() if len(labels) > 1] or ["models"],
        variants=grid.variants,
        rows=[
            row | {"name": cell.name}
            for cell, row in zip(grid.cells, summary.to_dict("records"), strict=True)
        ],
        sections=save_figures(grid, reports, folder / "figures"),
        notes=notes,
        finished=len(reports),
        settings=json.dumps(grid.study.model_dump(exclude_none=True), indent=2, ensure_ascii=False),
        versions=versions(),
    )
