"""What can be chosen in a round: one arm, one of the listed sets of items, or any set of m."""

import itertools
import math
from typing import Any

import numpy as np

from bayesband import ties
from bayesband.errors import DataError, ModelError

MOST_LISTED = 300
"""Sets of m are listed up to this many. Past it, each decision weighs a sample of them."""


class Actions:
    """The actions over `items` arms. `sets` is a boolean matrix with a row for each, if they are listed."""

    def __init__(self, items: int, sets: np.ndarray | None = None, members: int | None = None) -> None:
        self.items, self.members = items, members
        self.single = sets is None and members is None
        self.count = math.comb(items, members) if members else items if sets is None else len(sets)
        if members and self.count <= MOST_LISTED:
            sets = masks(np.array(list(itertools.combinations(range(items), members))), items)
        self.sets = sets
        self.listed = self.single or sets is not None
        self.largest = members or (1 if sets is None else int(sets.sum(axis=1).max()))

    def values(self, means: np.ndarray) -> np.ndarray:
        """The listed actions' rewards, from the items' in the last axis."""
        return means if self.sets is None else means @ self.sets.T

    def best_sets(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The best set for each row of items' means, as masks. Only ties use random numbers."""
        if self.members is None:
            assert self.sets is not None
            return self.sets[ties.highest(self.values(means), rng)]
        last_in = -np.partition(-means, self.members - 1, axis=1)[:, [self.members - 1]]
        best = means >= ties.least_tie(last_in)
        if np.count_nonzero(best) == self.members * len(means):
            return best
        is_sure = ties.least_tie(means) > last_in
        order = np.argsort(-(best * (1 + rng.random(means.shape)) + is_sure), axis=1)
        return masks(order[:, : self.members], self.items)

    def best_value(self, means: np.ndarray) -> np.ndarray:
        if self.members is None:
            return self.values(means).max(axis=-1)
        return np.sort(means, axis=-1)[..., -self.members :].sum(axis=-1)

    def among(self, items: np.ndarray) -> "Actions":
        """The actions that use only these items, over those items."""
        if self.single:
            return Actions(len(items))
        if self.members is not None:
            if len(items) < self.members:
                raise DataError(f"among= leaves {len(items)} items, but a set has {self.members}")
            return Actions(len(items), members=self.members)
        assert self.sets is not None
        inside = self.sets[:, items].sum(axis=1) == self.sets.sum(axis=1)
        if not inside.any():
            raise DataError("among= leaves no action: each of them needs an item that is left out")
        return Actions(len(items), self.sets[inside][:, items])


def masks(positions: np.ndarray, items: int) -> np.ndarray:
    result = np.zeros((len(positions), items), bool)
    np.put_along_axis(result, positions, True, axis=1)
    return result


def read_actions(feedback: str, actions: Any, items: int) -> Actions:
    if (feedback == "semi") != (actions is not None):
        raise ModelError('feedback="semi" and actions= go together: a 0/1 matrix, or m for every set of m')
    if actions is None:
        return Actions(items)
    if isinstance(actions, int | np.integer) and not isinstance(actions, bool):
        if not 1 <= actions <= items:
            raise ModelError(f"actions={actions} asks for sets of that many, but there are {items} items")
        return Actions(items, members=int(actions))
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
    return Actions(items, matrix.astype(bool))
