"""A row for each cell, with its bound check and its paired differences."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.bounds.any_policy import ANY_POLICY
from bayesband.bounds.check import check_bound
from bayesband.bounds.report import BoundReport, breaks_a_theorem
from bayesband.storage.paths import atomic
from bayesband.studies.grid import Cell, Grid
from bayesband.studies.pairs import COLUMNS, Pair

_COLUMNS = {
    "horizon": "int64",
    "runs": "int64",
    "regret": "float64",
    "regret_se": "float64",
    "difference": "float64",
    "difference_se": "float64",
    "entropy": "float64",
    "gamma": "float64",
    "bound": "float64",
    "measured_bound": "float64",
    "verdict": "str",
    "applies": "boolean",
    "calibrated": "boolean",
    "theorem": "str",
    "stopped": "float64",
    "stop_round": "float64",
    "stop_correct": "float64",
    "inference": "str",
    "warned_runs": "Int64",
    "warning": "str",
    "failure": "str",
    "tightest": "str",
    "tightest_bound": "float64",
    "tightest_verdict": "str",
    "tightest_applies": "boolean",
    "lower_bound": "float64",
    "uniform_regret": "float64",
    "informative": "boolean",
    "breaks_a_theorem": "boolean",
    "engine_difference": "float64",
    "engine_difference_se": "float64",
    "model_difference": "float64",
    "model_difference_se": "float64",
    "model_baseline": "str",
    "approximation_cost": "float64",
    "approximation_cost_se": "float64",
    "hellinger_term": "float64",
    "hellinger_term_se": "float64",
    "any_policy_bound": "float64",
    "any_policy_applies": "boolean",
    "tightest_name": "str",
}
# A spreadsheet set to a language with decimal commas also starts a cell after a semicolon.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])')


def runs_of(grid: Grid, results: xr.Dataset, labels: tuple) -> xr.Dataset:
    return results.sel(dict(zip(grid.axes, labels, strict=True)))


def check_cells(grid: Grid, results: xr.Dataset) -> dict[Cell, BoundReport]:
    return {cell: check_bound(runs_of(grid, results, cell.labels)) for cell in grid.cells if not cell.failure}


def described(grid: Grid, results: xr.Dataset, cell: Cell) -> dict[str, Any]:
    """The columns that every study has: what a cell is, and how its runs fared."""
    row: dict[str, Any] = dict(zip(grid.axes, cell.labels, strict=True)) | {"arms": len(cell.variant.arms)}
    for name in dict.fromkeys(name for each in grid.variants for name in each.point if name != "arms"):
        value = cell.variant.source.arguments.get(name)
        row[f"arguments.{name}"] = json.dumps(value) if isinstance(value, list | dict) else value
    row |= {"horizon": grid.study.horizon, "runs": grid.study.runs}
    row |= {"inference": None, "warned_runs": None, "warning": None, "failure": cell.failure or None}
    if cell.failure:
        return row
    runs = runs_of(grid, results, cell.labels)
    warnings = [text for text in runs["warning"].values if text]
    return row | {
        "inference": runs["inference"].values[0],
        "warned_runs": len(warnings),
        "warning": warnings[0] if warnings else None,
    }


def summarise(
    grid: Grid, results: xr.Dataset, reports: dict[Cell, BoundReport], pairs: list[Pair]
) -> pd.DataFrame:
    rows = {}
    for cell in grid.cells:
        usual = described(grid, results, cell)
        row = (
            {name: value for name, value in usual.items() if name not in _COLUMNS}
            | dict.fromkeys(_COLUMNS)
            | usual
        )
        if cell.failure:
            row["verdict"] = "failed"
        else:
            report = reports[cell]
            row |= {name: value for name, value in vars(report).items() if name in _COLUMNS}
            row["tightest_applies"] = report.theorems["applies"].get(report.tightest)
            row["tightest_name"] = report.theorems["name"].get(report.tightest)
            row["any_policy_bound"] = report.any_policy_bound
            row["any_policy_applies"] = report.theorems["applies"].get(ANY_POLICY.name)
            row["breaks_a_theorem"] = breaks_a_theorem(report)
            row |= _stops(runs_of(grid, results, cell.labels)) if grid.study.stop else {}
        rows[cell] = row
    for cell, axis, baseline, (difference, error) in pairs:
        rows[cell] |= {COLUMNS[axis]: difference, f"{COLUMNS[axis]}_se": error}
        if axis == "models":
            rows[cell]["model_baseline"] = baseline
    table = pd.DataFrame(rows.values())
    # Before pandas 3, a missing text would become "None".
    return table.astype(_COLUMNS).mask(table.isna())


def _stops(runs: xr.Dataset) -> dict[str, Any]:
    rounds = runs["stop_round"].values
    stopped = ~np.isnan(rounds)
    correct = runs["stop_correct"].dropna("run").values
    return {
        "stopped": stopped.mean(),
        "stop_round": np.median(np.where(stopped, rounds, np.inf)) if stopped.mean() > 0.5 else None,
        "stop_correct": correct.mean() if len(correct) else None,
    }


def write_csv(summary: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(value: Any) -> Any:
        return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value

    with atomic(path) as partial:
        # Without the byte-order mark, Excel garbles labels that are not ASCII.
        summary.astype(object).map(inert).to_csv(partial, index=False, encoding="utf-8-sig")
