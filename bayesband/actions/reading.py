"""From the `feedback` and `actions` that a user gives to `Bandit`, to the object that they mean."""

from typing import Any

import numpy as np

from bayesband.actions.arms import Arms, FullInformation
from bayesband.actions.sets import ListedSets, sets_of
from bayesband.core.actions import Actions
from bayesband.errors import ModelError


def read_actions(feedback: str, actions: Any, items: int) -> Actions:
    """The actions over `items` arms. An `Actions` object says everything itself."""
    if feedback not in ("bandit", "full", "semi"):
        raise ModelError(f'feedback={feedback!r} must be "bandit", "full" or "semi"')
    if isinstance(actions, Actions):
        if actions.items != items:
            raise ModelError(f"actions= is over {actions.items} arms, but the model has {items}")
        return actions
    if (feedback == "semi") != (actions is not None):
        raise ModelError('feedback="semi" and actions= go together: a 0/1 matrix, or m for every set of m')
    if feedback == "bandit":
        return Arms(items)
    if feedback == "full":
        return FullInformation(items)
    if isinstance(actions, int | np.integer) and not isinstance(actions, bool):
        if not 1 <= actions <= items:
            raise ModelError(f"actions={actions} asks for sets of that many, but there are {items} items")
        return sets_of(int(actions), items, np.arange(items))
    return ListedSets(_matrix(actions, items))


def _matrix(actions: Any, items: int) -> np.ndarray:
    try:
        matrix = np.array(actions, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or matrix.shape[1] != items or not len(matrix) or not np.isin(matrix, (0, 1)).all():
        raise ModelError(
            f"actions= must be an integer, or a 0/1 matrix with a row per action and {items} columns"
        )
    if not matrix.any(axis=1).all():
        raise ModelError(f"row {matrix.any(axis=1).argmin()} of actions= has no item; remove it")
    if len(np.unique(matrix, axis=0)) < len(matrix):
        raise ModelError("actions= lists a set twice; remove the repeat")
    return matrix.astype(bool)
