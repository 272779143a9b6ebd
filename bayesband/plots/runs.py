"""Figures of simulated runs. Draw again on the same axes, with another label, to compare policies."""

import base64
import io
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesband.bounds.check import check_bound
from bayesband.bounds.report import BoundReport
from bayesband.errors import DataError
from bayesband.plots.axes import AS_TEXT, NEUTRAL, axes_or_new, legend, line, title

Runs = xr.Dataset | BoundReport
_FAR = 4  # A classical bound this many times above all else would flatten the rest, so it may leave the view.


def plot_regret(
    runs: Runs, *, ax: Axes | None = None, label: str | None = None, measured: bool = True
) -> Axes:
    """Mean cumulative regret with a band of two standard errors, beside its bounds and random play.

    The tightest bound and the lower bound are marked at the horizon.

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
    colour = line(ax, rounds, regret, _named(label, "regret") + _cover(report)).get_color()
    ax.fill_between(rounds, np.maximum(regret - error, 0), regret + error, color=colour, alpha=0.25, lw=0)
    if measured and report.measured_bound is not None and np.isfinite(report.measured_bound):
        line(ax, rounds, curves["measured_bound"], "measured bound √(Σ Γₜ · H)", color=colour, ls=":")
    if report.bound is not None:
        others = (report.regret, report.uniform_regret or 0, report.tightest_bound or np.inf)
        bounds = curves["bound"].to_numpy()
        _shared(
            ax, rounds, bounds, "classical bound √(t·Γ·H)", colour, report.bound < _FAR * max(others), ls="--"
        )
    if report.uniform_regret is not None:
        known = curves["uniform_regret"].dropna("round")
        _shared(ax, known["round"].to_numpy(), known.to_numpy(), "choosing at random", colour, ls="-.", lw=1)
    marks = (
        (report.tightest_bound, "tightest bound", "v"),
        (report.lower_bound, "least that any policy loses", "^"),
    )
    for value, name, marker in marks:
        if value is not None:
            _shared(ax, rounds[-1:], np.array([value]), name, colour, ls="none", marker=marker)
    return _finished(
        ax, "Reward lost to not knowing the best arm", "cumulative regret (reward units, ± 2 s.e.)"
    )


def plot_ratio(runs: Runs, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The information ratio Γ_t, as the runs' mean and their largest, against the classical Γ.

    For rewards between 0 and 1 it also draws the mean of C_t, the ceiling that is proved for each round. A bound that
    would flatten the measured curves is left off the scale, and the legend gives its size.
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
    colour = line(
        ax, rounds, curves["ratio"], _named(label, "Γₜ, the mean over runs") + _cover(report)
    ).get_color()
    line(ax, rounds, curves["ratio_max"], "Γₜ, the largest in any run", color=colour, ls=":", lw=1)
    # A bound far above the measured curves would flatten them.
    finite = curves[["ratio", "ratio_max"]].where(np.isfinite).max().fillna(0)
    highest = max(_FAR * float(finite["ratio"]), 1.5 * float(finite["ratio_max"])) or np.inf
    if "ceiling" in curves:
        in_view = float(curves["ceiling"].max()) < highest
        name = "mean ceiling Cₜ"
        name += "" if in_view else f", off the scale up to {float(curves['ceiling'].max()):.3g}"
        line(ax, rounds, curves["ceiling"], name, in_view, color=colour, ls="-.")
    if report.gamma is not None:
        gammas = np.full(len(rounds), report.gamma)
        _shared(ax, rounds, gammas, "classical constant Γ", colour, report.gamma < highest, ls="--")
    return _finished(ax, "The price of information in each round", "regret² / information (reward² per nat)")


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
    colour = line(ax, rounds, curves["entropy"], _named(label, "Hₜ, what is left to learn")).get_color()
    if report.budget == "H(A*)":
        line(
            ax,
            rounds,
            curves["entropy_spent"],
            "H(A*) − Σ Iₜ, the start less the gains",
            color=colour,
            ls=":",
            lw=3,
            alpha=0.6,
        )
    return _finished(ax, "Uncertainty about which arm is best", "entropy of the best arm (nats)")


def plot_ladder(runs: Runs, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """Each step of the proof, from the realised regret down to the classical bound, with two standard errors.

    The arguments are as for `plot_regret`.

    Examples
    --------
    >>> runs = bb.simulate(bb.gallery.bernoulli.bandit(["A", "B"]), horizon=100, runs=50, seed=0)
    >>> bb.plots.plot_ladder(runs).figure.savefig("ladder.png")
    """
    ladder = _report(runs).ladder
    ax = axes_or_new(ax)
    ladder = ladder[np.isfinite(ladder["value"])].rename(lambda rung: rung.lstrip("=≠≤> ").replace("_t", "ₜ"))
    # Other runs may share the axes, with other rungs and other signs between them.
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
    ax.set(ylim=(len(rungs) - 0.5, -0.5), xlabel="cumulative regret at the horizon (reward units)")
    title(ax, "Each step of the classical proof")
    if label is not None or not first:
        legend(ax)
    return ax


def regret_picture(report: BoundReport) -> str:
    """`plot_regret` as a PNG, in an address that holds it."""
    figure = Figure((6.4, 4), layout="constrained")
    plot_regret(report, ax=figure.subplots(), measured=False)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=90)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def _cover(report: BoundReport) -> str:
    """What follows the name of runs that the bounds in the figure are not proved for."""
    if report.tightest is not None and not report.theorems["applies"].any():
        return " (not covered)"
    return " (not covered by the classical bound)" * (report.bound is not None and not report.applies)


def _report(runs: Runs, needs_information: str = "") -> BoundReport:
    report = runs if isinstance(runs, BoundReport) else check_bound(runs)
    if needs_information and "ratio" not in report.curves:
        raise DataError(
            f"{needs_information} needs runs that were simulated with information=True, and whose best action draws "
            "can resolve"
        )
    return report


def _named(label: str | None, default: str) -> str:
    return default if label is None else str(label)


def _shared(
    ax: Axes,
    rounds: np.ndarray,
    values: np.ndarray,
    label: str,
    colour: Any,
    in_view: bool = True,
    **style: Any,
) -> None:
    """Policies on one problem share this line. Another problem's takes the colour of its runs."""
    if not in_view:
        label += f", off the scale at {values[-1]:.3g}"
    drawn = [np.asarray(each.get_ydata()) for each in ax.get_lines() if each.get_label() == label]
    if not any(each.shape == values.shape and np.allclose(each, values) for each in drawn):
        line(ax, rounds, values, label, in_view, color=colour if drawn else NEUTRAL, **style)


def _finished(ax: Axes, heading: str, ylabel: str) -> Axes:
    ax.set(xlabel="round", ylabel=ylabel)
    title(ax, heading)
    # Zero stays in view, and the limits still follow whatever is drawn next.
    ax.update_datalim([(1, 0)])
    ax.autoscale_view()
    legend(ax)
    return ax
