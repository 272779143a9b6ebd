"""Figures of what is now believed about each arm."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesband.errors import DataError
from bayesband.plots.axes import AS_TEXT, NEUTRAL, axes_or_new, legend, line, shortened, title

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
    shown = summary[summary["arm_regret"].rank(method="first") <= _MOST_LABELS]
    ax = axes_or_new(ax)
    rows = np.arange(len(shown))
    [points] = ax.plot(shown["mean"].to_numpy(), rows, "o")
    ax.hlines(rows, shown["lower"].to_numpy(), shown["upper"].to_numpy(), color=points.get_color())
    size = "x-small" if len(shown) > 20 else None
    ax.set_yticks(rows, [shortened(label) for label in shown.index], fontsize=size, **AS_TEXT)
    chances = ax.secondary_yaxis("right")
    chances.set_yticks(rows, [f"{chance:.1%}" for chance in shown["prob_best"]], fontsize=size)
    chances.set_ylabel("chance of being best")
    part = f" (the leading {len(shown)} of {len(summary):,} arms)" if len(shown) < len(summary) else ""
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"mean reward, with its interval{part}")
    title(ax, "Each arm's mean reward")
    return ax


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
