"""From the `feedback` and `actions` that a user gives to `Bandit`, to the object that they mean."""

from typing import Any

import numpy as np
import scipy.sparse

from bayesband.actions.arms import Arms, FullInformation
from bayesband.actions.cascade import Cascade
from bayesband.actions.functions import PickedSets
from bayesband.actions.graph import GraphFeedback
from bayesband.actions.paths import Paths, paths_over
from bayesband.actions.sets import ListedSets, sets_of
from bayesband.core.actions import Actions
from bayesband.errors import ModelError


def read_actions(feedback: Any, actions: Any, items: int) -> Actions:
    """The actions over `items` arms. An `Actions` object says everything itself."""
    if isinstance(feedback, str) and feedback not in ("bandit", "full", "semi", "cascade"):
        raise ModelError(f'feedback={feedback!r} must be "bandit", "full", "semi", "cascade" or a 0/1 matrix')
    if isinstance(actions, Actions):
        if actions.has_arms and actions.items != items:
            raise ModelError(f"actions= is over {actions.items} arms, but the model has {items}")
        return actions
    kind = feedback if isinstance(feedback, str) else "graph"
    if (kind in ("semi", "cascade")) != (actions is not None):
        raise ModelError(
            'feedback="semi" and actions= go together: a 0/1 matrix, m for every set of m, a function or bb.Paths. '
            'So do feedback="cascade" and the length of a list'
        )
    if kind == "semi":
        return _sets(actions, items)
    if kind == "cascade":
        return _cascade(actions, items)
    if kind == "graph":
        return _graph(feedback, items)
    return FullInformation(items) if kind == "full" else Arms(items)


def _sets(actions: Any, items: int) -> Actions:
    arms = np.arange(items)
    if isinstance(actions, Paths):
        if len(actions.edges) != items:
            raise ModelError(
                f"actions= has {len(actions.edges)} edges, but the model has {items} items; give one for each"
            )
        return paths_over(actions, arms)
    if callable(actions):
        return PickedSets(actions, items, arms)
    if _is_integer(actions):
        return sets_of(_size(actions, items, "sets"), items, arms)
    return ListedSets(_matrix(actions, items))


def _cascade(length: Any, items: int) -> Actions:
    if not _is_integer(length):
        raise ModelError('under feedback="cascade", actions= is the length of a list, a whole number')
    return Cascade(_size(length, items, "lists"), items, np.arange(items))


def _graph(given: Any, items: int) -> Actions:
    """A graph with no edge is bandit feedback, and one with all of them is full feedback."""
    matrix = _numbers(given.toarray() if scipy.sparse.issparse(given) else given)
    if matrix.shape != (items, items) or not np.isin(matrix, (0, 1)).all():
        raise ModelError(
            f'feedback= must be "bandit", "full", "semi", "cascade", or a 0/1 matrix with {items} rows and columns'
        )
    shows = matrix.astype(bool) | np.eye(items, dtype=bool)
    if shows.sum() == items:
        return Arms(items)
    return FullInformation(items) if shows.all() else GraphFeedback(shows)


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _size(size: int, items: int, noun: str) -> int:
    if not 1 <= size <= items:
        raise ModelError(f"actions={size} asks for {noun} of that many, but there are {items} items")
    return int(size)


def _numbers(given: Any) -> np.ndarray:
    try:
        return np.array(given, float)
    except (TypeError, ValueError):
        return np.empty(0)


def _matrix(actions: Any, items: int) -> np.ndarray:
    matrix = _numbers(actions)
    if matrix.ndim != 2 or matrix.shape[1] != items or not len(matrix) or not np.isin(matrix, (0, 1)).all():
        raise ModelError(
            f"actions= must be an integer, a function, bb.Paths, or a 0/1 matrix with a row per action and {items} "
            "columns"
        )
    if not matrix.any(axis=1).all():
        raise ModelError(f"row {matrix.any(axis=1).argmin()} of actions= has no item; remove it")
    if len(np.unique(matrix, axis=0)) < len(matrix):
        raise ModelError("actions= lists a set twice; remove the repeat")
    return matrix.astype(bool)
