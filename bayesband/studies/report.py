"""A study as one HTML page, which needs no other file and no network."""

import base64
import importlib.resources
import json
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from bayesband.bounds.report import BoundReport
from bayesband.io.paths import atomic
from bayesband.studies.figures import save_figures
from bayesband.studies.grid import Cell, Grid
from bayesband.studies.tasks import versions


def _number(value: Any) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def _estimate(value: Any, error: Any) -> str:
    return _number(value) + ("" if pd.isna(error) else f" ± {_number(float(f'{error:.2g}'))}")


def _embedded(path: Path) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(path.read_bytes()).decode()


def write_report(grid: Grid, summary: pd.DataFrame, reports: dict[Cell, BoundReport], folder: Path) -> None:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "number": _number,
        "estimate": _estimate,
        "embedded": _embedded,
        "answer": lambda value: "–" if pd.isna(value) else "yes" if value else "no",
    }
    template = importlib.resources.files("bayesband.studies").joinpath("report.html").read_text("utf-8")
    notes: dict[str, list[str]] = {}
    for cell, report in reports.items():
        for note in report.notes:
            notes.setdefault(note, []).append(cell.name)
    page = environment.from_string(template).render(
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
    with atomic(folder / "report.html") as partial:
        partial.write_text(page, encoding="utf-8")
