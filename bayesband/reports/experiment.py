"""An experiment as one page, for a reader who has to decide."""

import io
import os
import textwrap
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayesband import __version__, plots
from bayesband.agent.agent import Agent, state_of
from bayesband.agent.checks import seen_rows
from bayesband.agent.query import open_arms
from bayesband.core.events import Events
from bayesband.core.times import Times
from bayesband.diagnostics.table import NOT_CHECKED
from bayesband.errors import DataError, ModelError
from bayesband.history import rewards
from bayesband.information.stopping import read_rule
from bayesband.model.bandit import problem_of
from bayesband.model.problem import Problem
from bayesband.model.reading.action import OpenAction
from bayesband.plots.axes import AS_TEXT, metric_name
from bayesband.policies.base import strategy_of
from bayesband.reports import wording
from bayesband.reports.page import saving_figures, write_page
from bayesband.reports.results import ExperimentResults, Request
from bayesband.simulation.remaining import Remaining, forecast, require_a_forecast
from bayesband.storage.paths import require_writable

_MOST_ROWS = 40
_MOST_UNSORTED = 20
_MOST_PRIORS = 8
_PRIOR_CELLS = 200_000
_CHECKS = {
    "inference": "Computation",
    "model": "Model",
    "data": "Data",
    "prior": "Prior against the data",
    "sensitivity": "Weight of the prior",
    "fit": "Fit to the data",
    "time": "Change over time",
    "sample_ratio": "Sample ratio",
}


def write_report(
    agent: Agent,
    path: str | os.PathLike,
    request: Request,
    title: str | None = None,
    daily: int | None = None,
    remaining: Remaining | str | None = None,
    metric: str | None = None,
) -> None:
    """`remaining` is a forecast that has been made, and `metric` takes the place of the model's name for its reward."""
    require_writable(path)
    state = state_of(agent)
    problem = state.problem
    among = list(problem.arms.objects[open_arms(problem, request.among)])
    rule = request.rule
    control = _usual_control(among) if request.control is None else request.control
    if (position := read_rule(rule, problem, "rule=")) is not None and request.control is None:
        control = problem.arms.values[position]
    if position is not None and control == problem.arms.values[position]:
        request = request._replace(min_effect=request.min_effect or rule.min_effect)
    request = request._replace(
        among=among,
        control=None if among == [control] else control,
        average=request.context is None if request.average is None else request.average,
    )
    if daily is not None:
        require_a_forecast(problem, state.half_life is not None, len(among) < len(problem.arms))
    with state.current():
        off_the_grid = rewards.off_the_grid(problem, seen_rows(state))
        if not (state.history.rounds or state.history.total_pulls() or off_the_grid):
            raise DataError("there is nothing to report yet: the agent has seen no outcome")
        summary, decision, comparison, checks = ExperimentResults.of(agent, request)
        others = {} if comparison is None else _other_outcomes(agent, control, request.at)
        events = state.history.everything()
        timeline = agent.timeline(**request.at) if _has_a_timeline(events) else None
    if daily is not None:
        remaining = forecast(agent, request.rule, daily, decision)
    within = summary.attrs.get("within")
    for result in (summary, comparison, timeline):
        if result is not None and metric:
            result.attrs["metric"] = metric
    units = wording.Units.of(summary)
    leading = summary.index
    if len(summary) > _MOST_UNSORTED:
        leading = summary.sort_values(["arm_regret", "prob_best"], ascending=[True, False]).index[:_MOST_ROWS]
    # On a curve, rows at other values tell of an arm that has no pulls.
    needs_pulls = problem.actions.hides_unplayed and not isinstance(problem.action, OpenAction)
    untried = summary.index[summary["pulls"] == 0] if needs_pulls else []
    is_untried = decision.arm in untried
    changes = (
        wording.clear_change(decision.arm, control, each)
        for each in others.values()
        if each is not None and decision.arm is not None
    )
    write_page(
        "experiment.html",
        path,
        title=title or f"Experiment report: {summary.attrs['metric']}",
        metric=metric_name(summary.attrs),
        goal=agent.bandit.goal,
        pulls=int(summary["pulls"].sum()) + off_the_grid,
        period=_period(events.when),
        scope=_scope(problem, request.context, request.average),
        decision=decision,
        headline=wording.headline(decision, bool(within) or not agent.inference.exact, is_untried, rule),
        closed=decision.closed,
        constraints=agent.constraints,
        changes=list(filter(None, changes)),
        within=within and wording.within_strata(within),
        other_outcomes=[_outcome(name, each, leading) for name, each in others.items()],
        days_to_go=wording.days_to_go(remaining) if remaining and not decision.stop else "",
        untried=list(untried),
        prior=_prior_range(problem, units),
        against_control=""
        if is_untried or decision.held_by or decision.arm is None
        else wording.against_control(decision.arm, control, comparison, metric_name(summary.attrs), units),
        control=control,
        min_effect=request.min_effect,
        units=units,
        arms=_records(summary, leading),
        hidden=len(summary) - len(leading),
        retired=[arm for arm in problem.arms.values if arm not in summary.index],
        comparisons=[] if comparison is None else _records(comparison, leading),
        checks=[_check(name, *row) for name, row in zip(checks.index, checks.to_numpy(), strict=True)],
        figures=_figures(summary, comparison, timeline),
        policy=strategy_of(agent.policy).describe(),
        inference=agent.inference,
        model=problem.pymc_model.str_repr(),
        version=__version__,
    )


def _other_outcomes(agent: Agent, control: Hashable, at: dict[str, Any]) -> dict[str, pd.DataFrame | None]:
    """Each outcome that is not the reward, against the control. None for one that has no single mean."""
    problem = problem_of(agent.bandit)
    found: dict[str, pd.DataFrame | None] = {}
    for name in problem.outcomes.channels if len(problem.outcomes.channels) > 1 else ():
        if name != problem.metric.name:
            try:
                found[name] = agent.compare(control, outcome=name, goal="max", **at)
            except ModelError:
                found[name] = None
    return found


def _outcome(name: str, comparison: pd.DataFrame | None, arms: pd.Index) -> dict[str, Any]:
    if comparison is None:
        return {"name": name, "rows": []}
    ends = comparison.rename(columns={"difference_lower": "lower", "difference_upper": "upper"})
    return {"name": name, "rows": _records(comparison, arms), "units": wording.Units.of(ends)}


def _usual_control(arms: list) -> Hashable:
    return next((arm for arm in arms if str(arm).casefold() in ("control", "baseline")), arms[0])


def _has_a_timeline(events: Events) -> bool:
    """Rows of counts that have no times are in no order."""
    return bool(
        len(np.unique(events.when.values)) > 1
        if events.when
        else events.size > 1 and (events.pulls == 1).all()
    )


def _period(when: Times | None) -> str:
    if not (when and when.are_dates):
        return ""
    times = when.local
    days = (f"{pd.Timestamp(end):%Y-%m-%d}" for end in (np.nanmin(times), np.nanmax(times)))
    return " to ".join(dict.fromkeys(days))


def _scope(problem: Problem, context: Any, average: Any) -> str:
    contexts = problem.contexts
    if not contexts.data:
        return ""
    if context is None:
        return "" if average is False else f"averaged over {', '.join(contexts.data)}"
    return "for " + ", ".join(f"{name} = {value}" for name, value in dict(context).items())


def _records(frame: pd.DataFrame, arms: pd.Index) -> list[dict[str, Any]]:
    rows = dict(zip(frame.index, frame.to_dict("records"), strict=True))
    return [{"arm": arm, **rows[arm]} for arm in arms if arm in rows]


def _prior_range(problem: Problem, units: wording.Units) -> str:
    """Where the prior puts an arm's mean, if that is quick to find; by arm, if a few arms' priors differ."""
    is_plain = not (problem.parameters.irregular or problem.observed_data.potentials or problem.contexts.data)
    if not (is_plain and problem.traits.has_mean_formula):
        return ""
    theta = problem.draw_prior(max(_PRIOR_CELLS // len(problem.arms), 10), np.random.default_rng(0))
    means = problem.expected_rewards(theta, problem.contexts.nothing)

    def interval(draws: np.ndarray) -> str:
        ends = np.quantile(draws, [0.025, 0.975])
        return " and ".join(f"{100 * end:.3g}%" if units.is_rate else f"{end:.3g}" for end in ends)

    quartiles = np.quantile(means, [0.25, 0.75], axis=0)
    differ = np.ptp(quartiles, axis=1).max() > 0.2 * np.ptp(quartiles, axis=0).min()
    if not differ or len(problem.arms) > _MOST_PRIORS:
        return interval(means)
    return "; ".join(
        f"{interval(own)} for {arm}" for arm, own in zip(problem.arms.values, means.T, strict=True)
    )


def _check(name: str, passed: bool, message: str) -> dict[str, str]:
    result = "passed" if passed else "failed"
    if message.startswith(NOT_CHECKED):
        result = NOT_CHECKED
        message = message.partition(": ")[2]
    return {"name": _CHECKS[name], "result": result, "message": wording.sentence(message)}


def _figures(
    summary: pd.DataFrame, comparison: pd.DataFrame | None, timeline: xr.Dataset | None
) -> dict[str, bytes]:
    figures = {"summary": _svg(plots.plot_summary, summary, _height(len(summary)))}
    if comparison is not None:
        figures["comparison"] = _svg(plots.plot_comparison, comparison, _height(len(comparison)))
    for show in () if timeline is None else ("mean", "prob_best"):
        figures[show] = _svg(plots.plot_timeline, timeline, 3.6, show=show)
    return figures


def _height(rows: int) -> float:
    return 1.4 + min(0.36 * rows, 7.2)


def _svg(plot: Callable, result: Any, height: float, **options: Any) -> bytes:
    figure = Figure(figsize=(5.6, height), layout="constrained")
    ax = plot(result, ax=figure.subplots(), **options)
    # Over the whole figure, since long labels leave the axes narrow.
    figure.suptitle(textwrap.fill(ax.get_title(), 64), fontsize="medium", **AS_TEXT)
    ax.set_title("")
    if (box := ax.get_legend()) is not None:
        box.set_in_layout(False)
    with saving_figures(), io.BytesIO() as buffer:
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        return buffer.getvalue()
