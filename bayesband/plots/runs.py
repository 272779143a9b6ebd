"""Figures of simulated runs. Draw again on the same axes, with another label, to compare policies."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayesband.bounds.check import check_bound
from bayesband.bounds.report import BoundReport
from bayesband.errors import DataError
from bayesband.plots.axes import AS_TEXT, NEUTRAL, axes_or_new, legend, line

Runs = xr.Dataset | BoundReport


def plot_regret(
    runs: Runs, *, ax: Axes | None = None, label: str | None = None, measured: bool = True
) -> Axes:
    """Mean cumulative regret with a band of two standard errors, under the measured and proved bounds.

    Parameters
    ----------
    runs
        A result of `simulate` or of `check_bound`.
    ax
        The axes to draw on; by default, a new figure's.
    label
        The name of these runs in the legend.
    measured
        Draw the measured bound, where the runs have information.

    Examples
    --------
    >>> runs = bb.simulate(bb.gallery.bernoulli.bandit(["A", "B"]), horizon=100, runs=50, seed=0)
    >>> bb.plots.plot_regret(runs).figure.savefig("regret.png")
    """
    report = _report(runs)
    ax = axes_or_new(ax)
    curves = report.curves
    rounds = report.curves["round"].to_numpy()
    regret = curves["regret"].to_numpy()
    error = 2 * curves["regret_se"].to_numpy()
    uncovered = " (not covered)" * (report.bound is not None and not report.applies)
    colour = line(ax, rounds, regret, _named(label, "regret") + uncovered).get_color()
    ax.fill_between(rounds, np.maximum(regret - error, 0), regret + error, color=colour, alpha=0.25, lw=0)
    if measured and report.measured_bound is not None and np.isfinite(report.measured_bound):
        line(ax, rounds, curves["measured_bound"], "measured bound √(Σ Γₜ · H)", color=colour, ls=":")
    if report.bound is not None:
        _proved(ax, rounds, curves["bound"].to_numpy(), "proved bound √(t·Γ·H)", colour)
    return _finished(ax, "cumulative regret (mean ± 2 s.e.)")


def plot_ratio(runs: Runs, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The information ratio Γ_t, as the runs' mean and their largest, against the proved Γ.

    The arguments are as for `plot_regret`.

    Examples
    --------
    >>> runs = bb.simulate(bb.gallery.bernoulli.bandit(["A", "B"]), horizon=100, runs=50, seed=0)
    >>> bb.plots.plot_ratio(runs).figure.savefig("ratio.png")
    """
    report = _report(runs, "plot_ratio")
    ax = axes_or_new(ax)
    curves = report.curves
    rounds = report.curves["round"].to_numpy()
    colour = line(ax, rounds, curves["ratio"], _named(label, "mean Γₜ, measured")).get_color()
    line(ax, rounds, curves["ratio_max"], "largest Γₜ, measured", color=colour, ls=":", lw=1)
    if report.gamma is not None:
        _proved(ax, rounds, np.full(len(rounds), report.gamma), "proved Γ", colour)
    return _finished(ax, "information ratio")


def plot_entropy(runs: Runs, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The mean entropy H_t beside H(A*) − Σ I_t. They agree where the posterior is right.

    For a contextual problem H_t is at the round's own context, so the budget is left out.
    The arguments are as for `plot_regret`.

    Examples
    --------
    >>> runs = bb.simulate(bb.gallery.bernoulli.bandit(["A", "B"]), horizon=100, runs=50, seed=0)
    >>> bb.plots.plot_entropy(runs).figure.savefig("entropy.png")
    """
    report = _report(runs, "plot_entropy")
    ax = axes_or_new(ax)
    curves = report.curves
    rounds = report.curves["round"].to_numpy()
    colour = line(ax, rounds, curves["entropy"], _named(label, "Hₜ")).get_color()
    if report.budget == "H(A*)":
        line(ax, rounds, curves["entropy_spent"], "H(A*) − Σ Iₜ", color=colour, ls=":", lw=3, alpha=0.6)
    return _finished(ax, "entropy of the best arm (nats)")


def plot_ladder(runs: Runs, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """Each step of the proof, from the realised regret down to the proved bound, with two standard errors.

    The arguments are as for `plot_regret`.

    Examples
    --------
    >>> runs = bb.simulate(bb.gallery.bernoulli.bandit(["A", "B"]), horizon=100, runs=50, seed=0)
    >>> bb.plots.plot_ladder(runs).figure.savefig("ladder.png")
    """
    ladder = _report(runs).ladder
    ax = axes_or_new(ax)
    ladder = ladder[np.isfinite(ladder["value"])].rename(lambda rung: rung.replace("_t", "ₜ"))
    # Runs with and without information have different rungs, and may share the axes.
    rungs = [tick.get_text() for tick in ax.get_yticklabels()] if ax.get_lines() else []
    rungs += [rung for rung in ladder.index if rung not in rungs]
    rows = np.array([rungs.index(rung) for rung in ladder.index])
    values = ladder["value"].to_numpy()
    first = not ax.get_lines()
    colour = line(ax, values, rows, _named(label, "regret"), marker="o", lw=0.5).get_color()
    errors = 2 * ladder["se"].fillna(0).to_numpy()
    ax.hlines(rows, values - errors, values + errors, color=colour, lw=3, alpha=0.6)
    for row, value in zip(rows, values, strict=True) if label is None else ():
        ax.annotate(f"{value:.4g}", (value, row), (7, 3), textcoords="offset points", fontsize="small")
    ax.set_yticks(range(len(rungs)), rungs, **AS_TEXT)
    ax.margins(x=0.15)
    ax.update_datalim([(0, 0)])
    ax.set_xlim(0, None, auto=None)
    ax.set(ylim=(len(rungs) - 0.5, -0.5), xlabel="cumulative regret at the horizon")
    if label is not None or not first:
        legend(ax)
    return ax


def _report(runs: Runs, needs_information: str = "") -> BoundReport:
    report = runs if isinstance(runs, BoundReport) else check_bound(runs)
    if needs_information and "ratio" not in report.curves:
        raise DataError(f"{needs_information} needs runs that were simulated with information=True")
    return report


def _named(label: str | None, default: str) -> str:
    return default if label is None else str(label)


def _proved(ax: Axes, rounds: np.ndarray, values: np.ndarray, label: str, colour: Any) -> None:
    """Policies on one problem share a proved line. Another problem's takes the colour of its runs."""
    drawn = [np.asarray(each.get_ydata()) for each in ax.get_lines() if each.get_label() == label]
    if not any(each.shape == values.shape and np.allclose(each, values) for each in drawn):
        line(ax, rounds, values, label, color=colour if drawn else NEUTRAL, ls="--")


def _finished(ax: Axes, ylabel: str) -> Axes:
    ax.set(xlabel="round", ylabel=ylabel)
    # Zero stays in view, and the limits still follow whatever is drawn next.
    ax.update_datalim([(1, 0)])
    ax.autoscale_view()
    legend(ax)
    return ax
