"""A design's operating characteristics: how its trials end under each scenario, and what they cost."""

import html
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.agent.agent import Agent
from bayesband.errors import BayesbandError
from bayesband.formatting import AS_TEXT, number, text_table
from bayesband.information.look import EQUIVALENCE, FUTILITY, NO_ARM_OPEN, SUCCESS
from bayesband.information.stopping import StoppingRule
from bayesband.model.bandit import Bandit, problem_of
from bayesband.numerics.estimate import mean_and_error
from bayesband.trials.options import Design

OF_A_TRIAL = {
    "success": "success",
    "false_success": "false success",
    "violation": "winner breaks a constraint",
    "futility": "futility",
    "equivalence": "equivalence",
    "no_arm_open": "no arm open",
    "inconclusive": "inconclusive",
    "size": "mean size",
    "regret": "regret",
}
OF_AN_ARM = {
    "selected": "selected",
    "share": "share of pulls",
    "bias": "bias",
    "coverage": "95% coverage",
    "difference_coverage": "95% coverage of the difference",
}
"""Each variable, and what a table calls it."""
_AMOUNTS = ("size", "regret", "bias")
# A table leaves these out where no trial ends so.
_IF_ANY = (
    "violation",
    "futility",
    "equivalence",
    "no_arm_open",
)


class OperatingCharacteristics(xr.Dataset):
    """The dataset of `operating_characteristics`. It prints as its `table`, for as long as it is whole.

    Examples
    --------
    >>> bandit = bb.gallery.bernoulli.bandit(["A", "B"])
    >>> found = bb.operating_characteristics(bandit, None, {"null": {"p": 0.3}}, 50, 100, seed=0)
    >>> found.table().loc[("mean size", ""), "null"]
    '50'
    """

    __slots__ = ()

    def table(self) -> pd.DataFrame:
        """Each figure with its standard error, as text, with a column for each scenario."""
        return table_of(self)

    @property
    def _is_whole(self) -> bool:
        names = {name + ending for name in OF_A_TRIAL | OF_AN_ARM for ending in ("", "_se")}
        return (
            set(self.data_vars) == names and set(self.sizes) == {"scenario", "arm"} and "runs" in self.attrs
        )

    def __repr__(self) -> str:
        if not self._is_whole:
            return super().__repr__()
        table = self.table()
        names = table.index.get_level_values(0)
        rows = [
            ["" if is_repeated else name, arm, *cells]
            for (name, arm), is_repeated, cells in zip(
                table.index, names.duplicated(), table.to_numpy(), strict=True
            )
        ]
        return f"{text_table([['', '', *map(str, table.columns)], *rows], text_columns=2)}\n{self._caption()}"

    def _repr_html_(self) -> str:
        if not self._is_whole:
            return super()._repr_html_()
        return f"<div {AS_TEXT}>{self.table().to_html()}<p>{html.escape(self._caption())}</p></div>"

    def _caption(self) -> str:
        method = (
            "" if self.attrs["exact"] else f" The posteriors are approximate ({self.attrs['inference']})."
        )
        earlier = (
            f" Every trial starts from the same {self.attrs['earlier_outcomes']:,} outcomes, so the rates are "
            "conditional on those, and the size leaves them out."
        ) * bool(self.attrs["earlier_outcomes"])
        return (
            f"Estimates from {self.attrs['runs']:,} simulated trials for each scenario, ± one standard error. "
            f"What no trial showed may still have a chance of {3 / self.attrs['runs']:.2g}. "
            f"Differences are from arm {self.attrs['control']}.{method}{earlier}"
        )


def operating_characteristics(
    start: Bandit | Agent,
    rule: StoppingRule | None,
    scenarios: Mapping[Hashable, Any],
    horizon: int,
    runs: int,
    **options: Any,
) -> OperatingCharacteristics:
    """Simulate a trial under each scenario, and give its type I error, its power and its size.

    A run ends when its trial does: at the stop, the last look or the horizon. Its estimates then wait for every
    outcome of the pulls that were given. The runs stop without the checks that `Agent.should_stop` makes.

    | Over ``scenario`` | The share of trials that |
    |---|---|
    | ``success`` | Name a winner. The power is ``success - false_success``. |
    | ``false_success`` | Name one that is not truly better. A tie is false, so under a null this is the type I error. |
    | ``violation`` | Name one that truly breaks a constraint |
    | ``futility``, ``equivalence``, ``no_arm_open`` | Stop for that reason |
    | ``inconclusive`` | Never stop |

    Better means beating the control by more than ``min_effect``, for a winner by ``prob_better``. Otherwise it means
    beating every other arm that truly meets the constraints. A winner that truly breaks one is a false success too.
    ``size`` is the mean number of pulls given, and ``regret`` their mean total regret.

    | Over ``arm`` too | Meaning |
    |---|---|
    | ``selected`` | The share of trials that it wins |
    | ``share`` | Its mean share of a trial's pulls |
    | ``bias`` | The mean error of its posterior mean reward |
    | ``coverage`` | How often the central 95% interval of that reward holds the truth |
    | ``difference_coverage`` | The same for its difference from the rule's control, or else from the first arm |

    Each has its standard error, as in ``success_se``.

    Parameters
    ----------
    start, horizon, runs
        As in `simulate`. The horizon is the most pulls that a trial may give.
    rule
        A `StoppingRule`, or None for a trial of fixed size.
    scenarios
        By name, a ``truth`` of `simulate`: values by name, a bandit to draw them from, or None for the prior.
    **options
        Those of `simulate`, such as ``policy``, ``constraints``, ``delay`` and ``seed``.

    Examples
    --------
    >>> bandit = bb.gallery.bernoulli.bandit(["placebo", "drug"])
    >>> rule = bb.StoppingRule(control="placebo", prob_better=0.99, futility=0.1, looks=[100, 200, 300])
    >>> scenarios = {"null": {"p": [0.3, 0.3]}, "works": {"p": [0.3, 0.5]}}
    >>> found = bb.operating_characteristics(bandit, rule, scenarios, 300, 2000, policy="uniform", seed=0)
    >>> found["success"].values.round(1)
    array([0. , 0.9])
    """
    design = Design(start, horizon, runs, options)
    problem = problem_of(start.bandit if isinstance(start, Agent) else start)
    if not (isinstance(scenarios, Mapping) and scenarios):
        raise BayesbandError('scenarios must map names to truths, as in {"null": {"p": [0.3, 0.3]}}')
    # A mistake in the last scenario must not wait for the others' runs.
    simulations = {
        name: design.simulation(rule, truth, f'the scenario "{name}"', "estimates")
        for name, truth in scenarios.items()
    }
    first = next(iter(simulations.values()))
    control = first.plan.control or 0
    played = [design.play(simulation) for simulation in simulations.values()]
    found = xr.concat([characteristics_of(runs, control) for runs in played], "scenario")
    return OperatingCharacteristics(
        found.data_vars,
        {"scenario": pd.Index(list(scenarios), tupleize_cols=False), "arm": problem.arms.index()},
        {
            "runs": design.runs,
            "earlier_outcomes": first.outcomes_at_the_start,
            "control": str(problem.arms.values[control]),
            "inference": str(played[0]["inference"].values[0]),
            "exact": int(played[0]["exact"].values[0]),
        },
    )


def characteristics_of(runs: xr.Dataset, control: int) -> xr.Dataset:
    """The means over one scenario's runs, and their standard errors."""
    conclusions = runs["conclusion"].to_numpy()
    pulls = runs["pulls"].to_numpy()
    sizes = pulls.sum(axis=1)
    arms = np.arange(pulls.shape[1])
    of_each_run = {
        "success": conclusions == SUCCESS,
        "false_success": runs["false_success"].to_numpy(),
        "violation": runs["violation"].to_numpy(),
        "futility": conclusions == FUTILITY,
        "equivalence": conclusions == EQUIVALENCE,
        "no_arm_open": conclusions == NO_ARM_OPEN,
        "inconclusive": conclusions == "",
        "size": sizes,
        "regret": runs["regret"].to_numpy(),
        "selected": runs["stop_action"].to_numpy()[:, None] == arms,
        "share": pulls / np.maximum(sizes, 1)[:, None],
        "bias": runs["error"].to_numpy(),
        "coverage": runs["covered"].to_numpy(),
        "difference_coverage": np.where(arms == control, np.nan, runs["difference_covered"].to_numpy()),
    }
    variables: dict[str, Any] = {}
    for name, values in of_each_run.items():
        mean, error = np.apply_along_axis(mean_and_error, 0, values * 1.0)
        dims = ("arm",) * (values.ndim - 1)
        variables |= {name: (dims, mean), f"{name}_se": (dims, error)}
    return xr.Dataset(variables)


def table_of(found: xr.Dataset) -> pd.DataFrame:
    """For a dataset over ``scenario`` and ``arm``."""
    rows = {}
    for name, words in (OF_A_TRIAL | OF_AN_ARM).items():
        values, errors = (
            found[each].transpose(..., "scenario").to_numpy().reshape(-1, found.sizes["scenario"])
            for each in (name, f"{name}_se")
        )
        arms = found.indexes["arm"] if name in OF_AN_ARM else [""]
        for arm, row, of_the_row in zip(arms, values, errors, strict=True):
            if not (np.isnan(row).all() or (name in _IF_ANY and not row.any())):
                rows[words, str(arm)] = [cell_text(name, *each) for each in zip(row, of_the_row, strict=True)]
    return pd.DataFrame(
        list(rows.values()), pd.MultiIndex.from_tuples(rows), found.indexes["scenario"].rename(None)
    )


def cell_text(name: str, value: float, error: float) -> str:
    """An amount has the decimals that its error calls for, and anything else is a percentage."""
    if math.isnan(value):
        return "–"
    if name not in _AMOUNTS:
        return f"{100 * value:.1f}% ± {100 * error:.1f}" if error else f"{100 * value:.0f}%"
    if not error > 1e-9 * abs(value):
        return number(value)
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:,.{decimals}f} ± {error:,.{decimals}f}"
