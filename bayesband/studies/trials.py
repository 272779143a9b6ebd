"""A study of a trial's design: each cell's operating characteristics, as a summary and a report."""

import functools
from collections import defaultdict
from pathlib import Path

import pandas as pd
import xarray as xr

from bayesband import plots
from bayesband.model.bandit import problem_of
from bayesband.studies.figures import Section, clear_figures, new_axes, save_figure
from bayesband.studies.grid import Cell, Grid, cell_name
from bayesband.studies.report import write_report
from bayesband.studies.summary import described, runs_of
from bayesband.trials.characteristics import OF_A_TRIAL, OF_AN_ARM, cell_text, characteristics_of, table_of

_FIGURES = {"conclusion": "How the trials end.", "share": "Each arm's share of the pulls."}


def summarise_and_report(grid: Grid, results: xr.Dataset, folder: Path) -> pd.DataFrame:
    found = {cell: _characteristics(grid, results, cell) for cell in grid.cells if not cell.failure}
    rows = []
    for cell in grid.cells:
        row = described(grid, results, cell)
        row |= {name + ending: float("nan") for name in OF_A_TRIAL for ending in ("", "_se")}
        for name, values in found[cell].items() if cell in found else ():
            arms = (
                [f".{arm}" for arm in cell.variant.arms]
                if str(name).removesuffix("_se") in OF_AN_ARM
                else [""]
            )
            row |= {
                f"{name}{arm}": value
                for arm, value in zip(arms, values.to_numpy().ravel().tolist(), strict=True)
            }
        rows.append(row)
    summary = pd.DataFrame(rows)
    _write_report(grid, results, summary, found, folder)
    return summary


def _characteristics(grid: Grid, results: xr.Dataset, cell: Cell) -> xr.Dataset:
    runs = runs_of(grid, results, cell.labels).isel(position=slice(len(cell.variant.arms)))
    rule = cell.settings["stop"]
    arms = problem_of(cell.variant.source.bandit()).arms
    control = 0 if rule is None or rule.control is None else arms.named(rule.control, "the rule's control")
    return characteristics_of(runs, control).assign_coords(arm=cell.variant.arms)


def _write_report(
    grid: Grid, results: xr.Dataset, summary: pd.DataFrame, found: dict[Cell, xr.Dataset], folder: Path
) -> None:
    """Each design has a section, with its scenarios side by side."""
    position = list(grid.axes).index("scenarios")
    designs: dict[str, list[xr.Dataset]] = defaultdict(list)
    for cell, figures in found.items():
        name = cell_name(grid.axes, cell.labels, "scenarios")
        designs[name].append(figures.expand_dims(scenario=[cell.labels[position]]))
    clear_figures(folder / "figures")
    sections, tables = [], {}
    for number, (name, scenarios) in enumerate(designs.items(), 1):
        design = xr.concat(scenarios, "scenario")
        plot = functools.partial(plots.plot_characteristics, design)
        saved = [
            (
                caption,
                save_figure(
                    plot(show=show, ax=new_axes(name)), folder / "figures" / f"{number:02}-{show}.svg"
                ),
            )
            for show, caption in _FIGURES.items()
        ]
        sections.append(Section(name, saved))
        tables[name] = table_of(design)
    approximate = results["inference"].values[~results["exact"].values] if found else []
    write_report(
        "trials.html",
        grid,
        summary,
        folder,
        sections=sections,
        tables=tables,
        cell_text=cell_text,
        constraints=grid.cells[0].settings["constraints"],
        approximate=sorted(set(approximate) - {""}),
    )
