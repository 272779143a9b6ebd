"""The policy that a user asks `Agent.evaluate` about, as shares of the actions in each round."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.agent.experiment import Experiment
from bayesband.agent.occasion import Occasion
from bayesband.agent.offpolicy import Rounds, Target
from bayesband.core.actions import Listed
from bayesband.core.events import Events
from bayesband.core.labels import is_sequence, listed
from bayesband.errors import DataError
from bayesband.model.problem import Problem
from bayesband.policies.uniform import Uniform

_NEGLIGIBLE = 1e-6


def as_given(target: Any) -> Any:
    """A labelled vector as a mapping, and a labelled matrix as a table."""
    target = target.to_pandas() if isinstance(target, xr.DataArray) else target
    return target.to_dict() if isinstance(target, pd.Series) else target


def candidates(problem: Problem, target: Any) -> Listed:
    """All the actions; or, of sets that are too many to list, those that the target names."""
    if isinstance(problem.actions, Listed):
        return problem.actions
    if not isinstance(target, Mapping | pd.DataFrame):
        raise DataError(
            "with this many sets, the target must name those that it plays, as a mapping or a table"
        )
    return problem.actions.listing(np.unique([_action(problem, label) for label in target], axis=0))


def _action(problem: Problem, label: Any) -> Any:
    [arms], _ = problem.actions.in_labels(label, problem.arms)
    action = problem.actions.playing([problem.arms.position(arm, " in the target") for arm in arms])
    if action is None:
        raise DataError(f"the target plays ({listed(arms)}), which is not one of the actions")
    return action


def read_target(problem: Problem, actions: Listed, rounds: Rounds, target: Any) -> Target:
    """`target` is an `Experiment`, a mapping, or a table with a row for each round."""
    count = len(rounds.pulls)
    if isinstance(target, Experiment):
        labels, shares, of_round = _of_an_agent(problem, rounds, target)
    elif isinstance(target, Mapping) and not any(map(is_sequence, target.values())):
        labels, shares, of_round = list(target), _numbers([list(target.values())]), np.zeros(count, int)
    else:
        table = pd.DataFrame(target) if isinstance(target, Mapping) else target
        labels = (
            list(table) if isinstance(table, pd.DataFrame) else actions.labels(actions.every, problem.arms)
        )
        shares, of_round = _numbers(table), np.arange(count)
        if shares.shape != (count, len(labels)):
            raise DataError(
                f"a table of shares needs a row for each of the {count:,} events and a column for each arm, but has "
                f"the shape {shares.shape}; for the same shares throughout, pass a mapping from arm to share"
            )
    if (bad := ~((shares >= 0).all(axis=1) & (np.abs(shares.sum(axis=1) - 1) < 1e-3))).any():
        where = f" (row {bad.argmax()})" * (len(shares) > 1)
        raise DataError(
            f"the target's shares must be from 0 up and add up to 1, not {shares[bad][0].sum():.4g}{where}"
        )
    known = {np.asarray(action).tobytes(): position for position, action in enumerate(actions.every)}
    found = np.zeros((len(shares), actions.count))
    for label, column in zip(labels, (shares / shares.sum(axis=1, keepdims=True)).T, strict=True):
        if column.any() or not isinstance(target, Experiment):
            found[:, known[np.asarray(_action(problem, label), actions.every.dtype).tobytes()]] += column
    _require_support(problem, actions, rounds, Target(found, of_round))
    return Target(found, of_round)


def _numbers(table: Any) -> np.ndarray:
    try:
        return np.array(table, float)
    except (TypeError, ValueError):
        raise DataError("the target is an agent, a mapping from arm to share, or a table of shares") from None


def _of_an_agent(problem: Problem, rounds: Rounds, other: Experiment) -> tuple[list, np.ndarray, np.ndarray]:
    """Its present allocation, at the contexts of the history."""
    actions = other.problem.actions
    if not isinstance(actions, Listed):
        raise DataError("the target has too many sets to list, so the chance that it plays one is unknown")
    is_contextual = bool(other.problem.contexts.data)
    if is_contextual and not problem.contexts.data:
        raise DataError(
            f"the target needs the context {listed(other.problem.contexts.data)}, which this history lacks"
        )
    table = pd.DataFrame(problem.contexts.columns(rounds.contexts)) if is_contextual else None
    with other.current:
        outlook, contexts, _ = Occasion.of(other, table)
        shares = np.array([outlook.learner.allocate(actions, context[None]).shares for context in contexts])
    return actions.labels(actions.every, other.problem.arms), shares, rounds.context_of * is_contextual


def _require_support(problem: Problem, actions: Listed, rounds: Rounds, target: Target) -> None:
    shares = (
        np.bincount(target.of_round, rounds.pulls, len(target.shares)) @ target.shares / rounds.pulls.sum()
    )
    is_absent = ~np.isin(np.arange(actions.count), rounds.actions[rounds.pulls > 0])
    if shares @ is_absent > _NEGLIGIBLE:
        labels = actions.labels(actions.every[is_absent & (shares > 0)], problem.arms)
        raise DataError(
            f"the target plays {listed(labels)} in {shares @ is_absent:.2%} of the rounds, but that is absent from the "
            "history, which says nothing of what it earns; give it a share of 0"
        )


def doubts(events: Events, target: Any) -> list[str]:
    """An agent that has learned from these very events is judged on its own training data."""
    if not isinstance(target, Experiment) or isinstance(target.policy, Uniform):
        return []
    with target.current:
        own = target.history.everything()
    shared = min(own.size, events.size)
    if shared < events.size / 2 or own.values.shape[1:] != events.values.shape[1:]:
        return []
    is_reordered = own.size == events.size and np.array_equal(
        own.rows().digests(own.arms.max() + 1), events.rows().digests(events.arms.max() + 1)
    )
    if not (is_reordered or np.array_equal(own.values[:shared], events.values[:shared])):
        return []
    return [
        "the target has learned from this same history, so these estimates flatter it; fit it on one part of the log, "
        "and evaluate it on another"
    ]
