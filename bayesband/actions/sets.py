"""Semi-bandit feedback: an action is a set of arms. It earns their sum, and shows each of them."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.labels import Labels, is_sequence
from bayesband.errors import DataError
from bayesband.numerics import ties
from bayesband.numerics.samplers import pick_several
from bayesband.numerics.stream import Stream

MOST_LISTED = 300
"""Sets of m are listed up to this many. Past it, each decision weighs a sample of them."""


class Sets(Actions):
    """An action is a boolean mask over the arms. Its label lists them in this `order`."""

    name = "semi"
    order: Any = slice(None)
    is_additive = True
    hides_unplayed = True

    @property
    def bytes_in_an_action(self) -> int:
        return self.items

    def reward(self, action: Any, means: np.ndarray) -> np.ndarray:
        return (means * action).sum(axis=-1)

    def played(self, action: Any) -> np.ndarray:
        return np.flatnonzero(action)

    def listing(self, actions: np.ndarray) -> "ListedSets":
        return ListedSets(actions, self.open, order=self.order)

    def labels(self, actions: np.ndarray, arms: Labels) -> list[Hashable]:
        in_order = arms.objects[self.order]
        return [tuple(in_order[mask]) for mask in actions[:, self.order]]

    def in_labels(self, given: Any, arms: Labels) -> tuple[list[Sequence[Hashable]], bool]:
        return as_tuples(given, arms)

    def _mask(self, arms: Sequence[int] | np.ndarray) -> np.ndarray:
        mask = np.zeros(self.items, bool)
        mask[np.asarray(arms, np.int64)] = True
        return mask


class ListedSets(Sets, Listed):
    """The rows of a boolean matrix. `size` is m, if they are every set of m."""

    def __init__(
        self,
        sets: np.ndarray,
        arms: np.ndarray | None = None,
        size: int | None = None,
        order: Any = slice(None),
    ) -> None:
        self.order = order
        self.every = sets
        self.count, self.items = sets.shape
        self.open = np.arange(self.items) if arms is None else arms
        self.largest = int(sets.sum(axis=1).max())
        self._size = size

    def values(self, means: np.ndarray) -> np.ndarray:
        return means @ self.every.T

    def inclusion(self, shares: np.ndarray) -> np.ndarray:
        return shares @ self.every

    def members(self) -> np.ndarray:
        return self.every[:, self.open]

    def playing(self, arms: Sequence[int]) -> np.ndarray | None:
        mask = self._mask(arms)
        return mask if mask.sum() == len(arms) and (self.every == mask).all(axis=1).any() else None

    def among(self, arms: np.ndarray) -> Actions:
        if self._size is not None:
            return sets_of(self._size, self.items, arms)
        inside = ~self.every[:, ~self._mask(arms)].any(axis=1)
        if not inside.any():
            raise DataError("among= leaves no action: each of them needs an item that is left out")
        return ListedSets(self.every[inside], arms, order=self.order)

    def outline(self) -> Any:
        return self._size or self.every.astype(int).tolist()


class AnySet(Sets):
    """Every set of `size` of the open arms. The best is the arms with the highest means, so none is listed."""

    def __init__(self, size: int, items: int, arms: np.ndarray) -> None:
        self.items = items
        self.open = arms
        self.largest = size
        self.count = math.comb(len(arms), size)

    def best(self, means: np.ndarray, stream: Stream) -> np.ndarray:
        chosen = np.empty(self.largest, np.int64)
        pick_several(stream.state, means[self.open], chosen)
        return as_masks(self.open[chosen][None], self.items)[0]

    def best_of_each(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = self.largest
        means = means[:, self.open]
        last_in = -np.partition(-means, size - 1, axis=1)[:, [size - 1]]
        best = means >= ties.least_tie(last_in)
        if np.count_nonzero(best) == size * len(means):
            chosen = np.nonzero(best)[1].reshape(len(means), size)
        else:  # Those that tie for the last places go in a random order.
            is_sure = ties.least_tie(means) > last_in
            chosen = np.argsort(-(best * (1 + rng.random(means.shape)) + is_sure), axis=1)[:, :size]
        return as_masks(self.open[chosen], self.items)

    def at_random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.best_of_each(rng.random((count, self.items)), rng)

    def even_inclusion(self) -> np.ndarray:
        return self._mask(self.open) * self.largest / len(self.open)

    def playing(self, arms: Sequence[int]) -> np.ndarray | None:
        mask = self._mask(arms)
        return mask if mask.sum() == len(arms) == self.largest else None

    def among(self, arms: np.ndarray) -> Actions:
        return sets_of(self.largest, self.items, arms)

    def outline(self) -> int:
        return self.largest


def as_tuples(given: Any, arms: Labels) -> tuple[list[Sequence[Hashable]], bool]:
    """`Actions.in_labels`, for actions that play several items."""
    if not is_sequence(given):
        raise DataError("this bandit's action is a tuple of items, as choose() returns it")
    given = list(given)
    if not given or arms.are_several(given[0]):
        return given, True
    return [given], False


def sets_of(size: int, items: int, arms: np.ndarray) -> Actions:
    """Every set of `size` of the open `arms`, listed if they are few."""
    if len(arms) < size:
        raise DataError(f"among= leaves {len(arms)} items, but a set has {size}")
    if math.comb(len(arms), size) > MOST_LISTED:
        return AnySet(size, items, arms)
    return ListedSets(as_masks(np.array(list(itertools.combinations(arms, size))), items), arms, size)


def as_masks(positions: np.ndarray, items: int) -> np.ndarray:
    masks = np.zeros((len(positions), items), bool)
    np.put_along_axis(masks, positions, True, axis=1)
    return masks
