"""A study as one HTML page, which needs no other file and no network."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from bayesband.reports.page import write_page
from bayesband.studies.grid import Grid
from bayesband.studies.tasks import versions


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
