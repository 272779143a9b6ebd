"""A study's figures, each saved as SVG and PNG."""

import dataclasses
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bayesband import plots
from bayesband.bounds.report import BoundReport
from bayesband.formatting import one_line
from bayesband.plots.axes import AS_TEXT, NEUTRAL, legend, line
from bayesband.reports.page import saving_figures
from bayesband.storage.paths import atomic
from bayesband.studies.grid import Cell, Grid, cell_name

_MOST_LINES = 6
_MOST_POINTS = 1000
_KINDS = {
    "regret": (plots.plot_regret, "Regret beside its bounds, and beside choosing at random."),
    "ladder": (plots.plot_ladder, "Each step of the proof, at the horizon."),
    "ratio": (plots.plot_ratio, "The information ratio Γ_t: squared regret for each nat that is learned."),
    "entropy": (plots.plot_entropy, "The entropy of the best arm."),
}
_BOUNDS = {"bound": ("classical bound √(T·Γ·H)", "--"), "tightest_bound": ("tightest bound", ":")}
_OUR_FILES = re.compile(rf"\d+-({'|'.join(_KINDS)}|sweep|conclusion|share)\.(svg|png)")


class Section(NamedTuple):
    title: str
    figures: list[tuple[str, Path]]


def clear_figures(folder: Path) -> None:
    for earlier in folder.iterdir():
        if _OUR_FILES.fullmatch(earlier.name):
            earlier.unlink()


def save_figures(grid: Grid, reports: dict[Cell, BoundReport], folder: Path) -> list[Section]:
    clear_figures(folder)
    sections: list[Section] = []
    for title, lines in _groups(grid, reports):
        figures = []
        for kind, (plot, caption) in list(_KINDS.items())[: 4 if grid.study.information else 1]:
            drawn = {
                label: cell
                for label, cell in lines.items()
                if kind in ("regret", "ladder") or kind in reports[cell].curves
            }
            if not drawn:
                continue
            ax = new_axes(title)
            for label, cell in drawn.items():
                plot(_thinned(reports[cell]), ax=ax, label=label)
            _keep_in_view(ax, kind, [reports[cell] for cell in lines.values()])
            figures.append((caption, save_figure(ax, folder / f"{len(sections) + 1:02}-{kind}.svg")))
        sections.append(Section(title, figures))
    for family, argument, series in _sweeps(grid, reports):
        ax = new_axes(family)
        _plot_sweep(ax, argument, series)
        path = save_figure(ax, folder / f"{len(sections) + 1:02}-sweep.svg")
        sections.append(Section(f"{family}, against {argument}", [("Regret at the horizon.", path)]))
    return sections


def _parts(items: dict) -> Iterator[dict]:
    """Even shares, of few enough lines to read."""
    keys = list(items)
    for positions in np.array_split(np.arange(len(keys)), -(-len(keys) // _MOST_LINES)) if keys else ():
        yield {keys[position]: items[keys[position]] for position in positions}


def _groups(grid: Grid, reports: dict[Cell, BoundReport]) -> Iterator[tuple[str, dict[str, Cell]]]:
    """A model's cells share their axes. If nothing else varies, the models do."""
    together = len(grid.cells) == len(grid.variants) > 1
    groups: dict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in reports:
        title = grid.study.title if together else cell.variant.label
        groups[title][cell.name if together else cell_name(grid.axes, cell.labels, "models")] = cell
    for title, lines in groups.items():
        yield from ((title, part) for part in _parts(lines))


def _sweeps(grid: Grid, reports: dict[Cell, BoundReport]) -> Iterator[tuple[str, str, dict[str, dict]]]:
    """For each numeric argument in a model's grid: a series of reports for each choice of all the rest."""
    sweeps: dict[tuple[str, str], dict[str, dict]] = defaultdict(lambda: defaultdict(dict))
    for cell, report in reports.items():
        point = cell.variant.point
        for argument, value in point.items():
            if type(value) in (int, float) and np.isfinite(value):
                others = [f"{name}={each}" for name, each in point.items() if name != argument]
                if not others or len(grid.cells) > len(grid.variants):
                    others.append(cell_name(grid.axes, cell.labels, "models"))
                sweeps[cell.variant.family, argument][" · ".join(others)][value] = report
    for (family, argument), series in sweeps.items():
        if max(map(len, series.values())) > 1:
            yield from ((family, argument, part) for part in _parts(series))


def _plot_sweep(ax: Axes, argument: str, series: dict[str, dict[float, BoundReport]]) -> None:
    drawn: dict[str, list[np.ndarray]] = defaultdict(list)
    for label, reports in series.items():
        values = sorted(reports)
        regret, error = np.array([(reports[each].regret, reports[each].regret_se) for each in values]).T
        colour = line(ax, values, regret, label, marker="o").get_color()
        ax.vlines(values, regret - 2 * error, regret + 2 * error, color=colour)
        for field, (name, dashes) in _BOUNDS.items():
            bound = np.array([getattr(reports[each], field) for each in values], float)
            is_new = not any(np.array_equal(bound, each, equal_nan=True) for each in drawn[field])
            if np.isfinite(bound).any() and is_new:
                line(ax, values, bound, name, color=colour if drawn[field] else NEUTRAL, ls=dashes)
                drawn[field].append(bound)
    ticks = sorted({value for reports in series.values() for value in reports})
    if ticks[-1] >= 20 * ticks[0] > 0:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    if len(ticks) <= 10:
        ax.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    ax.set_xlabel(one_line(argument), **AS_TEXT)
    ax.set(ylabel="regret at the horizon (reward units, ± 2 s.e.)", ylim=(0, None))
    legend(ax)


def _keep_in_view(ax: Axes, kind: str, reports: list[BoundReport]) -> None:
    """A policy that the theorems do not cover may have a vast ratio, which would flatten every other line."""
    if kind == "entropy" or any(each.bound is None for each in reports):
        return
    if kind == "ratio":
        sizes = [max(each.gamma or 0, float(each.curves["ratio"][0])) for each in reports]
    else:
        sizes = [max(each.bound or 0, each.regret) for each in reports]
    limits, set_limits = (ax.get_xlim(), ax.set_xlim) if kind == "ladder" else (ax.get_ylim(), ax.set_ylim)
    if limits[1] > 3 * max(sizes) > 0:
        set_limits(0, 2 * max(sizes))


def _thinned(report: BoundReport) -> BoundReport:
    """A band over a million rounds would make an SVG of many megabytes."""
    count = report.curves.sizes["round"]
    if count <= _MOST_POINTS:
        return report
    early = np.geomspace(1, count, _MOST_POINTS // 4)
    even = np.linspace(1, count, _MOST_POINTS // 2)
    kept = np.unique(np.rint([*early, *even]).astype(int)) - 1
    return dataclasses.replace(report, curves=report.curves.isel(round=kept))


def new_axes(title: str) -> Axes:
    ax = Figure(figsize=(6.4, 4.2), layout="constrained").subplots()
    ax.set_title(textwrap.fill(one_line(title), 60), fontsize="medium", **AS_TEXT)
    return ax


def save_figure(ax: Axes, path: Path) -> Path:
    figure = ax.get_figure(root=True)
    assert figure is not None
    if (box := ax.get_legend()) is not None:
        box.set_in_layout(False)  # A long label must not squeeze the axes.
    with saving_figures():
        with atomic(path) as partial:
            figure.savefig(partial, metadata={"Date": None})
        figure.set_layout_engine("none")
        with atomic(path.with_suffix(".png")) as partial:
            figure.savefig(partial, dpi=150)
    return path
