"""The policy that a user asks `Agent.evaluate` about, as shares of the actions in each round."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.analysis.offpolicy.rounds import Rounds, Target
from bayesband.core.actions import Listed
from bayesband.core.events import Events
from bayesband.core.labels import is_sequence, listed
from bayesband.errors import DataError
from bayesband.model.problem import Problem

_NEGLIGIBLE = 1e-6
_MOST_LEARNED = 0.05  # The share of the history that a target may have learned from.
_LEAST_MATCH = 20  # Fewer equal events could be chance.


class TargetAgent(NamedTuple):
    """An agent: the events that its policy has `learned` from, and its `shares` at each row of a table of contexts."""

    problem: Problem
    learned: Events | None
    shares: Callable[[pd.DataFrame | None], np.ndarray]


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
    """`target` is a `TargetAgent`, a mapping, or a table with a row for each round."""
    count = len(rounds.pulls)
    if _share_learned(rounds.events, target) > _MOST_LEARNED:
        raise DataError(
            "the target has learned from this same history, so the estimates would flatter it. Fit it on one part of "
            "the log, and evaluate it on another; or, if its shares were settled without these rewards, pass the shares"
        )
    if isinstance(target, TargetAgent):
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
        if isinstance(table, pd.DataFrame) and (shares != shares[0]).any():
            of_round = _rows_of(table.index, rounds.events)
    if (bad := ~((shares >= 0).all(axis=1) & (np.abs(shares.sum(axis=1) - 1) < 1e-3))).any():
        where = f" (row {bad.argmax()})" * (len(shares) > 1)
        raise DataError(
            f"the target's shares must be from 0 up and add up to 1, not {shares[bad][0].sum():.4g}{where}"
        )
    known = {np.asarray(action).tobytes(): position for position, action in enumerate(actions.every)}
    found = np.zeros((len(shares), actions.count))
    for label, column in zip(labels, (shares / shares.sum(axis=1, keepdims=True)).T, strict=True):
        if column.any() or not isinstance(target, TargetAgent):
            found[:, known[np.asarray(_action(problem, label), actions.every.dtype).tobytes()]] += column
    _require_support(problem, actions, rounds, Target(found, of_round))
    return Target(found, of_round)


def _rows_of(index: pd.Index, events: Events) -> np.ndarray:
    """The table's row for each round: by id if its index holds the ids, or else by position where that is safe."""
    first = events.take(events.opens_a_round)
    in_turn = np.arange(len(index))
    if index.name is None and isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index))):
        return in_turn
    if first.ids is not None and index.is_unique and ((rows := index.get_indexer(first.ids)) >= 0).all():
        return rows
    if first.when and (isinstance(index, pd.DatetimeIndex) or index.name == "time"):
        if list(index) == list(first.when.as_index()):
            return in_turn
    elif index.is_monotonic_increasing and pd.api.types.is_integer_dtype(index):  # As a filtered log's is.
        return in_turn
    raise DataError(
        "the table's index is not in the order of the history, and does not hold its ids. If the index labels the rows "
        "of agent.history, pass table.sort_index(); if the rows already stand in the history's order, pass "
        "table.reset_index(drop=True)"
    )


def _numbers(table: Any) -> np.ndarray:
    try:
        return np.array(table, float)
    except (TypeError, ValueError):
        raise DataError("the target is an agent, a mapping from arm to share, or a table of shares") from None


def _of_an_agent(problem: Problem, rounds: Rounds, other: TargetAgent) -> tuple[list, np.ndarray, np.ndarray]:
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
    shares = other.shares(table)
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


def remarks(events: Events, target: Any) -> list[str]:
    """What is worth knowing of a target that can be judged."""
    if not (share := _share_learned(events, target)):
        return []
    return [
        f"the target has learned from the first {share:.1%} of this history, which is too little to flatter it much"
    ]


def _share_learned(events: Events, target: Any) -> float:
    """The share of these events' pulls that an agent has been trained on, as far as can be seen."""
    if not isinstance(target, TargetAgent) or (own := target.learned) is None:
        return 0.0
    shared = min(own.size, events.size)
    if not shared or own.values.shape[1:] != events.values.shape[1:]:
        return 0.0
    if own.size == events.size and np.array_equal(
        own.rows().digests(own.arms.max() + 1), events.rows().digests(events.arms.max() + 1)
    ):
        return 1.0
    # Two agents may list the arms in different orders, so only the pattern of the arms is compared.
    is_the_same_start = np.array_equal(own.values[:shared], events.values[:shared]) and np.array_equal(
        pd.factorize(own.arms[:shared])[0], pd.factorize(events.arms[:shared])[0]
    )
    pulls = events.pulls[:shared].sum()
    return pulls / events.pulls.sum() if is_the_same_start and pulls >= _LEAST_MATCH else 0.0
