"""A figure of how an experiment has gone."""

from typing import Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayesband.errors import DataError
from bayesband.plots.axes import (
    axes_or_new,
    interval_name,
    legend,
    line,
    metric_axis,
    metric_name,
    shortened,
    title,
)

_MOST_ARMS = 10  # The colours in Matplotlib's cycle.
_TITLES = {
    "mean": "Each arm's {}, as it stood at each time",
    "prob_best": "Each arm's chance of being best, as it stood at each time",
    "pulls": "Each arm's pulls so far",
}


def plot_timeline(
    timeline: xr.Dataset, *, show: Literal["mean", "prob_best", "pulls"] = "mean", ax: Axes | None = None
) -> Axes:
    """A line for each arm over time: its mean with its interval, its chance of being best, or its pulls.

    Of very many arms, the ten that end likeliest to be best are shown.

    Parameters
    ----------
    timeline
        A result of `Agent.timeline`.
    show
        Which figure to draw.
    ax
        The axes to draw on; by default, a new figure's.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
    >>> agent.update(["A", "B"], [30, 35], trials=1000, time="2026-03-02")
    >>> agent.update(["A", "B"], [28, 47], trials=1000, time="2026-03-03")
    >>> bb.plots.plot_timeline(agent.timeline()).figure.savefig("timeline.png")
    """
    if (
        not isinstance(timeline, xr.Dataset)
        or not {"lower", "upper", *_TITLES} <= set(timeline)
        or set(timeline.dims) != {"time", "arm"}
    ):
        raise DataError("plot_timeline takes a result of agent.timeline()")
    if show not in _TITLES:
        raise DataError(f"show={show!r} is not one of {', '.join(map(repr, _TITLES))}")
    ax = axes_or_new(ax)
    times = timeline["time"].to_numpy()
    leading = np.sort(np.argsort(-timeline["prob_best"].isel(time=-1).to_numpy(), kind="stable")[:_MOST_ARMS])
    for position in leading:
        arm = timeline.isel(arm=position)
        name = shortened(timeline.indexes["arm"][position])
        colour = line(
            ax, times, arm[show].to_numpy(), name, marker="." if len(times) <= 40 else ""
        ).get_color()
        if show == "mean":
            ends = arm["lower"].to_numpy(), arm["upper"].to_numpy()
            ax.fill_between(times, *ends, color=colour, alpha=0.15, lw=6 * (len(times) == 1))

    if times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=9))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif times.dtype.kind == "i":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if show == "prob_best":
        ax.set_ylim(-0.02, 1.02)
        ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    ax.set_xlabel(_time_label(timeline))
    metric_axis(ax.yaxis, timeline.attrs if show == "mean" else {}, _value_label(timeline, show))
    part = f" (the leading {len(leading)} of {timeline.sizes['arm']:,})" * (
        len(leading) < timeline.sizes["arm"]
    )
    title(ax, _TITLES[show].format(metric_name(timeline.attrs)) + part)
    legend(ax)
    return ax


def _time_label(timeline: xr.Dataset) -> str:
    unit = timeline.attrs.get("unit", "time")
    return f"{unit} ({timeline.attrs['zone']})" if "zone" in timeline.attrs else unit


def _value_label(timeline: xr.Dataset, show: str) -> str:
    if show == "pulls":
        return "pulls"
    text = f"{{}}, with its {interval_name(timeline.attrs)}" if show == "mean" else "chance of being best"
    return text if timeline.attrs.get("exact", 1) else f"{text} (from draws)"
