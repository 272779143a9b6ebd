"""Figures of what is now believed about each arm."""

import textwrap

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesband.errors import DataError
from bayesband.plots.axes import (
    AS_TEXT,
    NEUTRAL,
    axes_or_new,
    interval_name,
    legend,
    line,
    metric_axis,
    metric_name,
    percentages,
    shortened,
    title,
)

_MOST_LABELS = 40


def plot_arms(information: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Each arm's regret against its gain, with two standard errors.

    The curve joins the points with the policy's own ratio; an arm below it buys information more cheaply.

    Parameters
    ----------
    information
        A result of `estimate_information` or `Agent.information`, at one context.
    ax
        The axes to draw on; by default, a new figure's.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
    >>> agent.update(["A", "B"], [12, 17], trials=100)
    >>> bb.plots.plot_arms(agent.information()).figure.savefig("arms.png")
    """
    if not isinstance(information, xr.Dataset) or not {"arm_gain", "arm_regret"} <= set(information):
        raise DataError("plot_arms takes a result of estimate_information or agent.information()")
    if "round" in information.dims:
        raise DataError("plot_arms takes one context; select it with .sel(round=0)")
    ax = axes_or_new(ax)
    [over] = information["arm_gain"].dims
    gain, regret, gain_error, regret_error = (
        information[name].to_numpy()
        for name in ("arm_gain", "arm_regret", "arm_gain_mcse", "arm_regret_mcse")
    )
    ax.errorbar(gain, regret, 2 * regret_error, 2 * gain_error, "o", elinewidth=1)
    for position in _apart(gain, regret):
        name = shortened(information[over].values[position])
        point = (gain[position], regret[position])
        ax.annotate(name, point, (5, 4), textcoords="offset points", fontsize="small", **AS_TEXT)
    if 0 < (ratio := float(information["ratio"])) < np.inf:
        gains = np.linspace(0, np.sqrt(np.nanmax(gain)), 100) ** 2
        line(
            ax,
            gains,
            np.sqrt(ratio * gains),
            f"the policy's own regret²/information, {ratio:.3g}",
            color=NEUTRAL,
            ls=":",
        )
        legend(ax)
    ax.update_datalim([(0, 0)])
    ax.margins(0.1)
    ax.ticklabel_format(scilimits=(-3, 4))
    caveat = "" if information["reliable"] else "; unreliable"
    ax.set(xlabel=f"information about the best arm (nats{caveat})", ylabel="expected regret (reward units)")
    title(ax, "What a pull of each arm would cost, and what it would teach")
    return ax


def plot_summary(summary: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each arm's mean reward with its interval, and its chance of being best.

    Of very many arms, the 40 of least regret are shown.

    Parameters
    ----------
    summary
        A result of `Agent.summary`, at one context.
    ax
        The axes to draw on; by default, a new figure's.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
    >>> agent.update(["A", "B"], [12, 17], trials=100)
    >>> bb.plots.plot_summary(agent.summary()).figure.savefig("summary.png")
    """
    needed = {"mean", "lower", "upper", "prob_best", "arm_regret"}
    if not isinstance(summary, pd.DataFrame) or not needed <= set(summary):
        raise DataError("plot_summary takes a result of agent.summary()")
    if summary.index.names[0] == "round":
        raise DataError("plot_summary takes one context; select it with .loc[0]")
    shown = summary[summary["arm_regret"].rank(method="first", na_option="bottom") <= _MOST_LABELS]
    ax = axes_or_new(ax)
    _intervals(ax, shown.index, shown["mean"], shown["lower"], shown["upper"])
    chances = ax.secondary_yaxis("right")
    is_open = shown.get("open", [True] * len(shown))
    texts = [
        f"{chance:.1%}" if each else "closed"
        for chance, each in zip(shown["prob_best"], is_open, strict=True)
    ]
    chances.set_yticks(range(len(shown)), texts, fontsize=_label_size(len(shown)))
    chances.set_ylabel("chance of being best")
    part = _leading(len(shown), len(summary))
    metric_axis(ax.xaxis, summary.attrs, f"{{}}, with its {interval_name(summary.attrs)}{part}")
    title(ax, f"Each arm's {metric_name(summary.attrs)}")
    return ax


def plot_comparison(comparison: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each arm's lift over the control with its interval; or its difference, where there is no lift.

    Of very many arms, the 40 that are likeliest to be better are shown.

    Parameters
    ----------
    comparison
        A result of `Agent.compare`, at one context.
    ax
        The axes to draw on; by default, a new figure's.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
    >>> agent.update(["A", "B"], [300, 360], trials=10_000)
    >>> bb.plots.plot_comparison(agent.compare("A")).figure.savefig("lift.png")
    """
    if not isinstance(comparison, pd.DataFrame) or not {"lift", "difference", "prob_better"} <= set(
        comparison
    ):
        raise DataError("plot_comparison takes a result of agent.compare()")
    if comparison.index.names[0] == "round":
        raise DataError("plot_comparison takes one context; select it with .loc[0]")
    shown = comparison[comparison["prob_better"].rank(method="first", ascending=False) <= _MOST_LABELS]
    attrs = comparison.attrs
    kind = "lift" if shown["lift"].notna().all() else "difference"
    ax = axes_or_new(ax)
    ax.axvline(0, color=NEUTRAL, lw=1)
    _intervals(ax, shown.index, *(shown[name] for name in (kind, f"{kind}_lower", f"{kind}_upper")))
    if kind == "lift" or attrs.get("is_rate"):
        ax.xaxis.set_major_formatter(percentages("+"))
    ax.set_xlabel(f"{kind}, with its {interval_name(attrs)}{_leading(len(shown), len(comparison))}")
    title(ax, f"Each arm's {metric_name(attrs)}, against {shortened(attrs.get('control', 'the control'))}")
    return ax


def _intervals(ax: Axes, labels: pd.Index, middle: pd.Series, lower: pd.Series, upper: pd.Series) -> None:
    rows = np.arange(len(labels))
    [points] = ax.plot(middle.to_numpy(), rows, "o")
    ax.hlines(rows, lower.to_numpy(), upper.to_numpy(), color=points.get_color())
    ax.set_yticks(
        rows,
        [textwrap.fill(shortened(label), 40 if len(rows) > 20 else 22) for label in labels],
        fontsize=_label_size(len(rows)),
        **AS_TEXT,
    )
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.locator_params("x", nbins=4)


def _label_size(count: int) -> str | None:
    return "x-small" if count > 20 else None


def _leading(count: int, total: int) -> str:
    return f" (the leading {count} of {total:,} arms)" if count < total else ""


def _apart(gain: np.ndarray, regret: np.ndarray) -> list[int]:
    """The arms to label, from the least regret up, leaving out any whose label would cover another's."""
    points = np.nan_to_num(np.column_stack([gain, regret]))
    points /= np.maximum(points.max(axis=0), 1e-300)
    chosen: list[int] = []
    for position in np.argsort(regret):
        if (
            len(chosen) < _MOST_LABELS
            and (np.abs(points[chosen] - points[position]) > (0.2, 0.045)).any(axis=1).all()
        ):
            chosen.append(position)
    return chosen
