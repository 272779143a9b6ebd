"""How many more days an experiment needs.

Each run draws a truth from the agent's posterior, and goes on under the agent's policy. It learns, and looks at the
stopping rule, once a day; or at the rule's own looks.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from bayesband.agent import checks
from bayesband.agent.agent import Agent, state_of
from bayesband.errors import BayesbandError, LimitError
from bayesband.information.decision import Decision
from bayesband.information.stopping import StoppingRule
from bayesband.limits import whole_number
from bayesband.model.problem import Problem
from bayesband.simulation.request import Simulation

_MOST_DAYS = 180
_RUNS = 1000
_SLOW_RUNS = 50
_MOST_COUNTED_PULLS = 1_000_000
_MOST_SCORED_PULLS = 5000


class Remaining(NamedTuple):
    """A forecast from so many `runs`, each of at most `days` with `daily` pulls.

    Attributes
    ----------
    median, lower, upper
        The days until the rule stops, and their central 80% range. Each is infinite if that is over `days`.
    prob_stop
        The share of the runs that stop.
    prob_correct, prob_correct_se
        The share of the winners that are right, and its standard error. NaN if there is no winner.
    """

    daily: int
    days: int
    runs: int
    median: float
    lower: float
    upper: float
    prob_stop: float
    prob_correct: float
    prob_correct_se: float


def require_a_forecast(problem: Problem, has_half_life: bool, leaves_arms_out: bool) -> None:
    obstacles = {
        "contexts": problem.traits.has_contexts,
        "drift": problem.drift,
        "a half-life": has_half_life,
        "arms that are left out": leaves_arms_out,
        "rounds that show several arms": not problem.actions.is_one_pull,
    }
    if found := [name for name, holds in obstacles.items() if holds]:
        raise BayesbandError(f"the days until a stop cannot be forecast with {found[0]}")


def forecast(agent: Agent, rule: StoppingRule, daily: int, decision: Decision) -> Remaining | str:
    """The days to a stop; or why they cannot be forecast, given how the experiment stands."""
    whole_number("daily", daily, 1)
    state = state_of(agent)
    if decision.held_by or state.origin_findings:
        return "a failed check holds the verdict back"
    with state.current():
        _, pending = checks.outcomes_so_far(state)
        is_confounded = checks.confounding(state, state.problem).is_confounded
    if rule.looks and decision.stop:
        return "the trial has ended"
    if rule.looks and pending:
        return "some pulls await an outcome, so it is not known when the looks will come"
    if is_confounded:
        return "a simulation would start from the pooled figures, which are confounded"
    return days_to_stop(agent, rule, daily)


def days_to_stop(agent: Agent, rule: StoppingRule, daily: int) -> Remaining:
    state = state_of(agent)
    daily = whole_number("daily", daily, 1)

    with state.current():
        seen, _ = checks.outcomes_so_far(state)

    def simulation(days: int) -> Simulation:
        batches: dict[str, Any] = {"batch_size": daily, "stop": rule}
        if rule.looks:  # One more keeps the rule whole where none is in reach, and is left out below.
            end = seen + days * daily + 1
            batches = {
                "stop": dataclasses.replace(rule, looks=[*(each for each in rule.looks if each < end), end])
            }
        horizon = days * daily + bool(rule.looks)
        return Simulation(
            agent, horizon, _RUNS, information=False, record=2, seed=state.seed, wanted="stop", **batches
        )

    is_quick = simulation(_MOST_DAYS).is_compiled
    days = _MOST_DAYS if is_quick else _affordable_days(agent, daily)
    runs = simulation(days).play(range(_RUNS if is_quick else _SLOW_RUNS), workers=None)

    waits = np.ceil(runs["stop_round"].to_numpy() / daily)
    if rule.looks:  # The trial ends there in any case.
        waits = np.fmin(waits, math.ceil((rule.looks[-1] - seen) / daily))
    stops = waits <= days
    waits[~stops] = math.inf
    median, lower, upper = np.quantile(waits, [0.5, 0.1, 0.9], method="inverted_cdf").tolist()
    correct = runs["stop_correct"][stops].dropna("run").to_numpy()
    share = float(correct.mean()) if len(correct) else math.nan
    adjusted = (correct.sum() + 2) / (len(correct) + 4)  # Never 0 or 1 (Agresti and Coull, 1998).
    error = math.sqrt(adjusted * (1 - adjusted) / (len(correct) + 4)) if len(correct) else math.nan
    return Remaining(daily, days, len(waits), median, lower, upper, float(stops.mean()), share, error)


def _affordable_days(agent: Agent, daily: int) -> int:
    """Outcomes other than trials are drawn one by one, and an approximate engine scores each distinct one."""
    traits = state_of(agent).problem.traits
    if traits.is_trial:
        return _MOST_DAYS
    most = _MOST_COUNTED_PULLS if agent.inference.exact or traits.has_whole_outcomes else _MOST_SCORED_PULLS
    if daily > most:
        raise LimitError(f"this model's forecast draws each outcome, and can take at most {most:,} in all")
    return min(most // daily, _MOST_DAYS)
