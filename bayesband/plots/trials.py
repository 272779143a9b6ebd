"""A figure of a design's operating characteristics."""

import textwrap

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayesband.errors import DataError
from bayesband.plots.axes import AS_TEXT, axes_or_new, legend, line, percentages, shortened, title

_ENDINGS = {
    "true success": "#14683a",
    "false success": "#b3261e",
    "futility": "#e0a030",
    "equivalence": "#1f77b4",
    "no arm open": "#7b4fa3",
    "inconclusive": "#c5cad3",
}
_OF_AN_ARM = {
    "selected": "trials that the arm wins",
    "share": "share of a trial's pulls",
    "bias": "bias of the posterior mean",
    "coverage": "coverage of the 95% interval",
}


def plot_characteristics(
    characteristics: xr.Dataset, *, show: str = "conclusion", ax: Axes | None = None
) -> Axes:
    """How the trials end under each scenario; or one of the arms' figures, with two standard errors.

    Parameters
    ----------
    characteristics
        A result of `operating_characteristics`.
    show
        ``"conclusion"``, ``"selected"``, ``"share"``, ``"bias"`` or ``"coverage"``.
    ax
        The axes to draw on; by default, a new figure's.

    Examples
    --------
    >>> bandit = bb.gallery.bernoulli.bandit(["A", "B"])
    >>> scenarios = {"null": {"p": 0.3}, "B is better": {"p": [0.3, 0.5]}}
    >>> found = bb.operating_characteristics(bandit, bb.StoppingRule(prob_best=0.99), scenarios, 100, 100, seed=0)
    >>> bb.plots.plot_characteristics(found).figure.savefig("design.png")
    """
    if not (
        isinstance(characteristics, xr.Dataset)
        and "false_success" in characteristics
        and "scenario" in characteristics.coords
    ):
        raise DataError("plot_characteristics takes a result of operating_characteristics")
    if show not in ("conclusion", *_OF_AN_ARM):
        raise DataError(f'show={show!r} must be "conclusion", or one of {", ".join(_OF_AN_ARM)}')
    found = characteristics if "scenario" in characteristics.dims else characteristics.expand_dims("scenario")
    ax = axes_or_new(ax)
    if show == "conclusion":
        _plot_conclusions(ax, found)
    else:
        _plot_arms(ax, found, show)
    return ax


def _plot_conclusions(ax: Axes, found: xr.Dataset) -> None:
    found = found.assign(true_success=found["success"] - found["false_success"])
    rows = np.arange(found.sizes["scenario"])
    left = np.zeros(len(rows))
    for ending, colour in _ENDINGS.items():
        if (shares := found[ending.replace(" ", "_")].to_numpy()).any():
            bars = ax.barh(rows, shares, 0.6, left, color=colour, label=ending)
            texts = [f"{share:.1%}" if share > 0.11 else "" for share in shares]
            ax.bar_label(
                bars,
                texts,
                label_type="center",
                color="black" if ending in ("inconclusive", "futility") else "white",
            )
            left += shares
    facts = zip(found.indexes["scenario"], found["false_success"].values, found["size"].values, strict=True)
    labels = [
        f"{textwrap.fill(shortened(name), 22)}\nfalse success {false:.1%}\nmean size {size:,.0f}"
        for name, false, size in facts
    ]
    ax.set_yticks(rows, labels, fontsize="small", **AS_TEXT)
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5 - 0.2 * len(rows)), xlabel="share of simulated trials")
    ax.xaxis.set_major_formatter(percentages())
    ax.legend(ncols=3, loc="upper center", fontsize="small", frameon=False)
    title(ax, "How the trials end")


def _plot_arms(ax: Axes, found: xr.Dataset, show: str) -> None:
    arms = np.arange(found.sizes["arm"])
    values, errors = (found[name].transpose("scenario", "arm").to_numpy() for name in (show, f"{show}_se"))
    for scenario, value, error in zip(found.indexes["scenario"], values, errors, strict=True):
        colour = line(ax, arms, value, shortened(scenario), marker="o").get_color()
        ax.vlines(arms, value - 2 * error, value + 2 * error, color=colour)
    ax.set_xticks(arms, [textwrap.fill(shortened(arm), 14) for arm in found.indexes["arm"]], **AS_TEXT)
    if show != "bias":
        ax.yaxis.set_major_formatter(percentages())
    ax.set(xlabel="arm", ylabel=f"{_OF_AN_ARM[show]} (± 2 s.e.)")
    legend(ax)
    title(ax, "Each arm, under each scenario")
