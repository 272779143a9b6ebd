"""With no reward=, the outcome is the reward. A Deterministic of it, such as revenue, may be what was meant."""

import contextlib
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.core.labels import shown
from bayesband.errors import ModelError
from bayesband.graph.graphs import Rebuilder, arguments, depends, shape_of, value_of
from bayesband.model.problem import Problem
from bayesband.model.reading.outcomes import UNREADABLE

_DRAWS = 200


def unnamed_rewards(problem: Problem) -> str | None:
    # A cascade earns 1 for any success, and takes no other reward.
    if problem.reward.is_named or problem.actions.is_ordered:
        return None
    suspect = [each for each in _candidates(problem) if _ranks_otherwise(problem, each)]
    if not suspect:
        return None
    names = " or ".join(_as_argument(each) for each in suspect)
    rewrite = f"pass reward={names}"
    if problem.outcomes.counted:
        rewrite = (
            "write it for one trial, with the Binomial's probability in place of its observed count, and "
            f"pass reward={names}"
        )
    return (
        f"there is no reward=, so the arms would be ranked by the outcome, but the Deterministic {names} reads "
        f"the outcome and may rank them otherwise. If that is the reward, {rewrite}. If the outcome is, pass "
        f"reward={outcome_as_reward(problem)}"
    )


def outcome_as_reward(problem: Problem) -> str:
    """The value of reward= that names the only outcome."""
    return _as_argument(_as_reward(problem, problem.outcomes.as_written))


def _as_reward(problem: Problem, variables: list[Variable]) -> Any:
    names = [each.name for each in variables]
    return dict(zip(problem.arms.values, names, strict=True)) if problem.outcomes.by_arm else names[0]


def _as_argument(reward: Any) -> str:
    if isinstance(reward, str):
        return shown(reward)
    if len(reward) == 1:  # A Ball has no arms to name.
        return shown(*reward.values())
    return "{" + ", ".join(f"{shown(arm)}: {shown(name)}" for arm, name in reward.items()) + "}"


def _candidates(problem: Problem) -> list[Any]:
    """Values for reward=: each Deterministic over the arms that reads the outcome, or one scalar for each arm."""
    outcomes = problem.outcomes
    seen = outcomes.as_written
    found = []
    scalars: dict[Variable, list[Variable]] = {rv: [] for rv in seen}
    for variable in problem.pymc_model.deterministics:
        read = [rv for rv in seen if depends(variable, [rv])]
        with contextlib.suppress(*UNREADABLE):
            shape = shape_of(outcomes.one_round(variable)) if read else None
            if outcomes.by_arm and shape in ((), (1,)) and len(read) == 1:
                scalars[read[0]].append(variable)
            elif shape == (len(problem.arms),):
                found.append(variable.name)
    # An arm with none, such as a control that has no cost, earns its outcome.
    for place in range(max(map(len, scalars.values()))):
        each_arm = [own[min(place, len(own) - 1)] if own else rv for rv, own in scalars.items()]
        found.append(_as_reward(problem, each_arm))
    return found


def _ranks_otherwise(problem: Problem, reward: Any) -> bool:
    """Whether the outcome's best action can be worse than the best under this reward."""
    if problem.outcomes.counted:
        return not _rescales_counts(problem, reward)
    try:
        other = problem.with_reward(reward)
    except ModelError:  # It cannot be a reward, as when it mixes the arms, so there is one reading.
        return False
    low, high, _ = problem.outcomes.limits
    values = _values(problem, reward, np.clip([[0.0], [1], [7]], low.max(), high.min()))
    rng = np.random.default_rng(0)
    contexts = problem.contexts.probes()[np.arange(_DRAWS) % 3, : problem.round_contexts.size]
    try:
        theta = problem.draw_prior(_DRAWS, rng)
        ours, theirs = problem.means(theta, contexts), other.means(theta, contexts)
    except ModelError:  # The means overflow under a vague prior.
        return not _is_one_rising_function(values)
    actions = problem.actions
    loss = actions.best_rewards(theirs) - actions.reward(actions.best_of_each(ours, rng), theirs)
    rounding = 1e-4 * np.abs(theirs).max(axis=1) + 1e-12  # That of quadrature.
    has_ranking = (np.ptp(theirs, axis=1) > rounding).any()  # A residual has none.
    # A wide prior hides a small cost, which decides once the data have narrowed it.
    return bool((loss > rounding).any() or (has_ranking and not _is_one_function(values)))


def _rescales_counts(problem: Problem, reward: Any) -> bool:
    """Whether it is one rising function of each arm's count, as 100·y is, or of each arm's share, as y/n is."""
    outcomes = problem.outcomes
    shares = np.array([[0.0], [1]])
    scales: list[Any] = [1.0]
    if problem.action is None:
        trials = [
            value_of(problem.parameters.as_written(arguments(rv)[0])) if rv in outcomes.counted else 1
            for rv in outcomes.as_written
        ]
        scales.append([np.max(each) for each in trials] if outcomes.by_arm else np.atleast_2d(trials[0])[-1])
    return any(_is_one_rising_function(_values(problem, reward, shares * scale)) for scale in scales)


def _values(problem: Problem, reward: Any, seen: np.ndarray) -> np.ndarray:
    """A reward at these outcomes, with the axes (row, arm), where all the arms' parameters are alike."""
    outcomes = problem.outcomes
    names = [reward] if isinstance(reward, str) else reward.values()
    graphs = [outcomes.one_round(problem.pymc_model.named_vars[name]).flatten() for name in names]
    parameters = problem.parameters
    theta = np.full((1, parameters.size), 0.7)
    theta[:, parameters.positions(parameters.discrete)] = 0
    program = problem.program([Rebuilder()(pt.concatenate(graphs))])
    return program(theta, problem.contexts.probes()[:1], seen * np.ones(len(problem.arms)))[0] * 1.0


def _is_one_function(values: np.ndarray) -> bool:
    return np.allclose(values, values[:, :1], 1e-9, 0, equal_nan=True)


def _is_one_rising_function(values: np.ndarray) -> bool:
    return _is_one_function(values) and not (np.diff(values, axis=0) < 0).any()
