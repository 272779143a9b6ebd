"""Draws, grouped by their best action.

A draw under which k actions tie is divided into k copies, each with one of them as its best action and 1/k of the
weight. That is the random order of `ties`, summed over exactly.
"""

from typing import NamedTuple

import numpy as np

from bayesband import ties
from bayesband.inference.posterior import Points, Population
from bayesband.model.actions import Actions

_MOST_CELLS = 1 << 22  # Copies times items. Past it, a draw's copies take a random few of its ties.
_PIECE = 1024


class Grouping(NamedTuple):
    """A row for each draw, or for each copy of one.

    Attributes
    ----------
    means, highest
        The open items' mean rewards, and the best action's.
    winners, groups
        The actions that are ever best, and each row's position among them.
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


def group(
    population: Population, context: np.ndarray, items: np.ndarray | None, actions: Actions
) -> Grouping:
    """The grouping of the open `items`, or of all. The points keep it, since it does not depend on their weights."""
    memo = population.points.memo(context)
    key = actions.single, None if items is None else items.tobytes()
    if memo.get("grouping", [False])[0] != key:
        means = population.points.means(context)
        means = means if items is None else means[:, items]
        rng = np.random.default_rng(0)
        found = (
            _of_listed(population.points, means, actions, rng)
            if actions.listed
            else _of_sets(means, actions, rng)
        )
        memo["grouping"] = key, found
    return memo["grouping"][1]


def _of_sets(means: np.ndarray, actions: Actions, rng: np.random.Generator) -> Grouping:
    """Sets that are too many to list have their ties broken at random."""
    best = actions.best_sets(means, rng)
    packed = np.ascontiguousarray(np.packbits(best, axis=1))
    _, first, groups = np.unique(
        packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    return Grouping(means, (means * best).sum(axis=1), best[first], groups)


def _of_listed(points: Points, means: np.ndarray, actions: Actions, rng: np.random.Generator) -> Grouping:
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
    return Grouping(
        means[origins], highest, winners, groups, Points(points.problem, points.theta[origins]), origins
    )


def _at_most(count: int, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask with at most `count` of each row's entries left, chosen at random."""
    if mask.sum(axis=1).max() <= count:
        return mask
    keys = np.where(mask, rng.random(mask.shape), np.inf)
    return mask & (keys <= np.partition(keys, count - 1, axis=1)[:, [count - 1]])
