"""Draws, grouped by their best action.

A draw under which k actions tie is divided into k copies, each with one of them as its best action and 1/k of the
weight. That is the random order of `ties`, summed over exactly.
"""

from typing import NamedTuple

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.posterior import Points, Population
from bayesband.numerics import ties

_MOST_CELLS = 1 << 22  # Copies times items. Past it, a draw's copies take a random few of its ties.
_PIECE = 1024


class Grouping(NamedTuple):
    """A row for each draw, or for each copy of one.

    Attributes
    ----------
    means, highest
        The arms' mean rewards, and the best action's.
    winners, groups
        The actions that are ever best, as their positions if they are listed; and each row's position among them.
    copies, origins
        Where there are ties: the rows as points, and the draw that each is a copy of.
    """

    means: np.ndarray
    highest: np.ndarray
    winners: np.ndarray
    groups: np.ndarray
    copies: Points | None = None
    origins: np.ndarray | None = None

    def divided(self, population: Population) -> Population:
        """The population that has these rows."""
        if self.copies is None or self.origins is None:
            return population
        weights = (population.weights / np.bincount(self.origins))[self.origins]
        return Population(self.copies, weights, population.exact, self.origins)


def group(population: Population, actions: Actions, context: np.ndarray) -> Grouping:
    """The points keep their latest grouping, since it does not depend on their weights."""
    memo = population.points.memo(context)
    if memo.get("grouped by") is not actions:
        means = population.points.means(context)
        rng = np.random.default_rng(0)
        if isinstance(actions, Listed):
            memo["grouping"] = _of_listed(population.points, means, actions, rng)
        else:
            memo["grouping"] = _of_unlisted(means, actions, rng)
        memo["grouped by"] = actions
    return memo["grouping"]


def _of_unlisted(means: np.ndarray, actions: Actions, rng: np.random.Generator) -> Grouping:
    """Actions that are too many to list have their ties broken at random."""
    best = actions.best_of_each(means, rng)
    rows = np.ascontiguousarray(best.reshape(len(best), -1))
    _, first, groups = np.unique(
        rows.view(f"V{rows[0].nbytes}")[:, 0], return_index=True, return_inverse=True
    )
    return Grouping(means, actions.reward(best, means), best[first], groups)


def _of_listed(points: Points, means: np.ndarray, actions: Listed, rng: np.random.Generator) -> Grouping:
    most_copies = max(_MOST_CELLS // (len(means) * max(actions.items, points.theta.shape[1])), 1)
    pieces = []
    for start in range(0, len(means), _PIECE):
        values = actions.values(means[start : start + _PIECE])
        rows, best = np.nonzero(_at_most(most_copies, ties.are_highest(values), rng))
        pieces.append((start + rows, best, values[rows, best]))
    origins, best, highest = map(np.concatenate, zip(*pieces, strict=True))
    winners, groups = np.unique(best, return_inverse=True)
    if len(origins) == len(means):
        return Grouping(means, highest, winners, groups)
    copies = Points(points.model, points.theta[origins])
    return Grouping(means[origins], highest, winners, groups, copies, origins)


def _at_most(count: int, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask with at most `count` of each row's entries left, chosen at random."""
    if mask.sum(axis=1).max() <= count:
        return mask
    keys = np.where(mask, rng.random(mask.shape), np.inf)
    return mask & (keys <= np.partition(keys, count - 1, axis=1)[:, [count - 1]])
